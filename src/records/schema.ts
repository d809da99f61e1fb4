import { isObject, type OptionRule, rule } from '../internal/options.js';
import type { RecordRules } from './batch.js';
import { compileJsonSchema } from './json-schema/check.js';
import { isStandardSchema, jsonSchemaOf, standardStep } from './standard-schema/step.js';
import { isAlwaysSync } from './standard-schema/zod.js';

/** The schemas of ArkType are functions. */
export const aSchema: OptionRule = rule(
  'a JSON Schema or a Standard Schema',
  (schema) => isObject(schema) || (typeof schema === 'function' && isStandardSchema(schema)),
);

export type SchemaRules = Pick<RecordRules, 'checkSchema' | 'schemaStep' | 'isSchemaPlain'>;

/** A JSON Schema only judges a record. A Standard Schema also makes a new one of it. */
export function compileSchema(schema: object | undefined): SchemaRules {
  if (!schema) return {};
  try {
    const described: { type?: unknown } | undefined = jsonSchemaOf(schema);
    if (described?.type === 'array') throw new Error('it must describe one record, not the batch');
    if (!isStandardSchema(schema)) return { checkSchema: compileJsonSchema(schema) };
    return { schemaStep: standardStep(schema), isSchemaPlain: isAlwaysSync(schema) };
  } catch (cause) {
    throw new TypeError(`createEtlApi: option "schema" is not valid: ${(cause as Error).message}`, { cause });
  }
}

/** How many levels of a record's members the host's schema and transform surely leave in their places. */
export function keptDepthOf({ schema, transform }: { schema?: object | undefined; transform?: unknown }): number {
  if (transform) return 0;
  if (!schema || !isStandardSchema(schema) || isAlwaysSync(schema)) return Infinity;
  // An object schema of Zod, Valibot or ArkType makes each member from the one of that name, but may rebuild it.
  const isOfObject = 'shape' in schema || ('entries' in schema && !('pipe' in schema));
  return isOfObject || Reflect.get(schema, 'kind') === 'intersection' ? 1 : 0;
}
