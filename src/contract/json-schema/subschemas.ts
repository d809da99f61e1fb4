import { isObject } from '../../internal/options.js';
import type { Schema } from '../schemas/named.js';

/** Keywords whose value is a schema or a list of schemas, in draft-07 to 2020-12. */
const IN_VALUE = new Set([
  ...['allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else', 'contentSchema'],
  ...['items', 'prefixItems', 'additionalItems', 'unevaluatedItems', 'contains'],
  ...['additionalProperties', 'unevaluatedProperties', 'propertyNames'],
]);

/** Keywords whose value has a schema under each name. */
export const BY_NAME: ReadonlySet<string> = new Set([
  'properties',
  'patternProperties',
  'dependentSchemas',
  'dependencies',
  '$defs',
  'definitions',
]);

/**
 * Copies a schema with each direct subschema replaced. It goes by keyword, since a `$ref` inside `const`, or a
 * property that is named `$id`, is data.
 */
export function mapSubschemas(schema: Schema, replace: (subschema: Schema) => Schema): Record<string, unknown> {
  const visit = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(visit);
    return isObject(value) ? replace(value) : value;
  };
  const visitNamed = (value: object): object =>
    Object.fromEntries(Object.entries(value).map(([name, subschema]) => [name, visit(subschema)]));

  return Object.fromEntries(
    Object.entries(schema).map(([keyword, value]) => {
      if (IN_VALUE.has(keyword)) return [keyword, visit(value)];
      return [keyword, BY_NAME.has(keyword) && isObject(value) ? visitNamed(value) : value];
    }),
  );
}
