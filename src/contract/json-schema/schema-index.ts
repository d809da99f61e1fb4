import { unescape as percentDecode } from 'node:querystring';
import { Ajv } from 'ajv';
import { isObject } from '../../internal/options.js';
import { BY_NAME } from './subschemas.js';

/** A value, with the member names and indexes that lead to it from the root of its document. */
export interface Located {
  readonly value: unknown;
  readonly document: unknown;
  readonly steps: readonly string[];
}

/** A document, or a schema with an `$id`: what `#` means for the references inside it. */
interface Resource extends Located {
  readonly uri: string;
  readonly anchors: Map<string, Located>;
  readonly outer?: Resource;
}

/** Keywords that hold values, in which an `$id` or an anchor names nothing. */
const DATA = new Set(['const', 'enum', 'default', 'example', 'examples']);
/** Below these, `default` and the like are names and no keywords. The last two are OpenAPI's. */
const NAME_HOLDERS = new Set([...BY_NAME, 'responses', 'schemas']);

/** Finds what a `$ref` in a JSON Schema or an OpenAPI document points at, by pointer, `$id` or anchor. */
export class SchemaIndex {
  /** The server's validator uses this resolver too. `URL` cannot take a URN or a relative `$id` as its base. */
  private readonly uris = new Ajv({ meta: false }).opts.uriResolver;
  private readonly byId = new Map<string, Resource>();
  private readonly resources = new Map<unknown, Resource>();

  /** Learns the `$id`s and anchors of a document. */
  add(document: unknown): void {
    const root = { value: document, document, steps: [] };
    this.visit(root, { ...root, uri: '', anchors: new Map() }, 'keywords');
  }

  /** The target of a reference in the object `from`. `open` loads an address that is not a known `$id`. */
  find(from: unknown, reference: string, open?: (address: string) => unknown): Located | undefined {
    const [address = '', fragment = ''] = reference.replace(/#\/$/, '').split('#');
    const own = this.resources.get(from);
    const start = address ? (this.byId.get(this.resolve(own, address)) ?? this.enter(open?.(address))) : own;
    // Many files use `#` for their root even inside a schema with an `$id`, so the outer resources are tried too.
    for (let resource = start; resource; resource = address ? undefined : resource.outer) {
      const found = descend(resource, percentDecode(fragment));
      if (found?.value !== undefined) return found;
    }
    return undefined;
  }

  /** The target of a `$dynamicRef` or `$recursiveRef`. The root is the outermost scope, so its anchor wins. */
  findDynamic(from: unknown, reference: string): Located | undefined {
    const nearest = this.find(from, reference);
    if (!isObject(nearest?.value)) return nearest;
    const { $dynamicAnchor, $recursiveAnchor } = nearest.value;
    const outermost = this.find(nearest.document, `#${$dynamicAnchor ?? ''}`);
    const keyword = $dynamicAnchor ? '$dynamicAnchor' : '$recursiveAnchor';
    const isOverridden = ($dynamicAnchor || $recursiveAnchor) && isObject(outermost?.value) && outermost.value[keyword];
    return isOverridden ? outermost : nearest;
  }

  private enter(document: unknown): Resource {
    this.add(document);
    // A file of one string or boolean holds no reference, but may be the target of one.
    return this.resources.get(document) ?? { value: document, document, steps: [], uri: '', anchors: new Map() };
  }

  private resolve(base: Resource | undefined, address: string): string {
    return this.uris.resolve(base?.uri ?? '', address);
  }

  private visit(place: Located, outer: Resource, holds: 'keywords' | 'names' | 'data'): void {
    const { value } = place;
    // A YAML alias can share a value, or make a cycle.
    if (typeof value !== 'object' || value === null || this.resources.has(value)) return;
    const resource = holds === 'keywords' ? this.learnNames(place, outer) : outer;
    this.resources.set(value, resource);
    for (const [key, member] of Object.entries(value)) {
      const isKeyword = holds === 'keywords';
      const isData = holds === 'data' || (isKeyword && DATA.has(key));
      const inner = isData ? 'data' : isKeyword && NAME_HOLDERS.has(key) ? 'names' : 'keywords';
      this.visit({ ...place, value: member, steps: [...place.steps, key] }, resource, inner);
    }
  }

  /** Returns the resource that a schema starts, or else the one around it. */
  private learnNames(place: Located, outer: Resource): Resource {
    const { $id, $anchor, $dynamicAnchor } = place.value as Record<string, unknown>;
    // In draft-07, an `$id` with a fragment is an anchor.
    const [address, idAnchor] = typeof $id === 'string' ? $id.split('#') : [];
    const uri = address ? this.resolve(outer, address) : outer.uri;
    const resource = uri === outer.uri ? outer : { ...place, uri, anchors: new Map(), outer };
    if (address && !this.byId.has(uri)) this.byId.set(uri, resource);
    for (const anchor of [idAnchor, $anchor, $dynamicAnchor]) {
      if (typeof anchor === 'string') resource.anchors.set(anchor, place);
    }
    return resource;
  }
}

function descend({ value, document, steps, anchors }: Resource, fragment: string): Located | undefined {
  if (fragment !== '' && !fragment.startsWith('/')) return anchors.get(fragment);
  const further = fragment
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
  return { value: further.reduce(memberOf, value), document, steps: [...steps, ...further] };
}

function memberOf(holder: unknown, name: string): unknown {
  const isThere = typeof holder === 'object' && holder !== null && Object.hasOwn(holder, name);
  return isThere ? (holder as Record<string, unknown>)[name] : undefined;
}
