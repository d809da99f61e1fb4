import { isObject } from '../../internal/options.js';
import { type NamedSchemas, pascalCase, type Reference, type Schema } from '../schemas/named.js';
import { SchemaIndex } from './schema-index.js';
import { mapSubschemas } from './subschemas.js';

type Draft = Record<string, unknown>;

/** Keywords that name a schema or hold it for reference. They have no use once every reference is resolved. */
const ADDRESSING = /^(\$(id|schema|vocabulary|anchor|dynamicAnchor|recursiveAnchor|defs)|definitions)$/;

/**
 * Adds the host's record schema to a document, as JSON Schema 2020-12. Whatever it refers to becomes a named schema,
 * since `#` means the whole document there, and few OpenAPI tools honour `$id`.
 */
export function embedSchema(source: object, named: NamedSchemas): Reference {
  const root: Schema = JSON.parse(JSON.stringify(source));
  const index = new SchemaIndex();
  index.add(root);

  function referTo(target: unknown, reference: string): Reference {
    // This can only be a meta-schema, since `createEtlApi` refuses any other reference that leads outside.
    if (target === undefined) return { $ref: reference };
    const lastStep = reference.split(/[/#:]/).findLast(Boolean) ?? '';
    const name = `Record${pascalCase(lastStep.replace(/\.json$/, '').replace(/%../g, ' ')) || 'Schema'}`;
    return named.refer(name, () => (isObject(target) ? convert(target) : target ? {} : { not: {} }), target);
  }

  function convert(schema: Schema): Schema {
    const { $ref, $dynamicRef, $recursiveRef, ...keywords } = schema;
    const kept = Object.fromEntries(Object.entries(keywords).filter(([keyword]) => !ADDRESSING.test(keyword)));
    const result = mapSubschemas(kept, convert);
    upgradeTuple(result);
    upgradeDependencies(result);
    upgradeNullable(result);

    const dynamic = [$dynamicRef, $recursiveRef].filter((reference) => typeof reference === 'string');
    const references = dynamic.map((reference) => referTo(index.findDynamic(schema, reference)?.value, reference));
    if (typeof $ref === 'string') references.push(referTo(index.find(schema, $ref)?.value, $ref));
    if (references.length === 1 && Object.keys(result).length === 0) return references[0] as Reference;
    // Generators ignore what stands beside a `$ref`, but the server does not.
    for (const reference of references) alsoRequire(result, reference);
    return result;
  }

  return referTo(root, '#');
}

function alsoRequire(schema: Draft, further: Schema): void {
  schema.allOf = [...((schema.allOf as Schema[] | undefined) ?? []), further];
}

function upgradeTuple(schema: Draft): void {
  if (Array.isArray(schema.items)) [schema.prefixItems, schema.items] = [schema.items, schema.additionalItems];
  delete schema.additionalItems;
}

function upgradeDependencies(schema: Draft): void {
  for (const [name, needs] of Object.entries(schema.dependencies ?? {})) {
    const keyword = Array.isArray(needs) ? 'dependentRequired' : 'dependentSchemas';
    const present = (schema[keyword] ?? {}) as Schema;
    if (Object.hasOwn(present, name)) alsoRequire(schema, { [keyword]: { [name]: needs } });
    else schema[keyword] = { ...present, [name]: needs };
  }
  delete schema.dependencies;
}

/** The server's validator knows this keyword of OpenAPI 3.0, which 3.1 has dropped. */
function upgradeNullable(schema: Draft): void {
  if (schema.nullable) schema.type = [...new Set([schema.type, 'null'].flat())];
  delete schema.nullable;
}
