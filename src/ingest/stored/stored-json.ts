import type { JsonValue } from '../../json/exact-number.js';
import { parseJsonValue } from '../../json/parse.js';
import { stringifyElement } from '../../json/stringify.js';

/** Prints a value inside an array, as it is read back, so that the depth limit is met before it is stored. */
export function printValue(value: unknown): string {
  return stringifyElement(value);
}

export function parseValue(json: string | undefined): JsonValue | undefined {
  return json === undefined ? undefined : parseJsonValue(json);
}
