import { Ajv } from 'ajv';
import { isObject } from '../internal/options.js';
import type { Schema } from './named-schemas.js';
import { mapSubschemas } from './subschemas.js';

/** Finds what the references inside one schema point at, by pointer, `$id` or anchor. */
export class SchemaIndex {
  /** The server's validator resolves with this too. `URL` cannot take a URN or a relative `$id` as its base. */
  private readonly uris = new Ajv({ meta: false }).opts.uriResolver;
  private readonly byUri = new Map<string, Schema>();
  private readonly bases = new Map<Schema, string>();

  /** No object may appear twice in `root`, since each has one base. */
  constructor(private readonly root: Schema) {
    this.byUri.set('', root);
    this.add(root, '');
  }

  /** The target of a `$ref` in `from`, or `undefined` if it is in another document. */
  find(from: Schema, reference: string): unknown {
    const [resource, fragment] = this.locate(this.baseOf(from), reference);
    if (!fragment.startsWith('/')) return this.byUri.get(fragment ? `${resource}#${fragment}` : resource);
    let target: unknown = this.byUri.get(resource);
    for (const step of fragment.split('/').slice(1)) {
      const name = decodeURIComponent(step).replaceAll('~1', '/').replaceAll('~0', '~');
      target = (target as Schema | undefined)?.[name];
    }
    // A pointer can lead to a place that no keyword marks as a schema, such as an `x-` member.
    if (isObject(target) && !this.bases.has(target)) this.add(target, resource);
    return target;
  }

  /** The target of a `$dynamicRef` or `$recursiveRef`. The root is the outermost scope, so its anchor wins. */
  findDynamic(from: Schema, reference: string): unknown {
    const nearest = this.find(from, reference);
    if (!isObject(nearest)) return nearest;
    if (nearest.$recursiveAnchor && this.root.$recursiveAnchor) return this.root;
    const outermost = nearest.$dynamicAnchor && this.find(this.root, `#${nearest.$dynamicAnchor}`);
    return isObject(outermost) && outermost.$dynamicAnchor ? outermost : nearest;
  }

  private baseOf(schema: Schema): string {
    return this.bases.get(schema) ?? '';
  }

  private locate(base: string, reference: string): [resource: string, fragment: string] {
    const [resource = '', fragment = ''] = this.uris.resolve(base, reference.replace(/#\/?$/, '')).split('#');
    return [resource, fragment];
  }

  private add(schema: Schema, outerBase: string): Schema {
    const hasId = typeof schema.$id === 'string';
    // In draft-07, an `$id` with a fragment is an anchor.
    const [base, idAnchor] = hasId ? this.locate(outerBase, String(schema.$id)) : [outerBase, ''];
    this.bases.set(schema, base);
    if (hasId && !this.byUri.has(base)) this.byUri.set(base, schema);
    for (const anchor of [idAnchor, schema.$anchor, schema.$dynamicAnchor]) {
      if (anchor) this.byUri.set(`${base}#${anchor}`, schema);
    }
    return mapSubschemas(schema, (subschema) => this.add(subschema, base));
  }
}
