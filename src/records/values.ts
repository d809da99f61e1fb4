import { ExactNumber } from '../json/exact-number.js';

/** What a checked record can hold: JSON, and from a Standard Schema or a transform also a `Date` or a `bigint`. */
export type OutputValue = null | boolean | string | number | bigint | ExactNumber | Date | OutputValue[] | OutputObject;
export interface OutputObject {
  [name: string]: OutputValue;
}

/** A copy that shares nothing that can be changed. */
export function copyRecord(record: OutputObject): OutputObject {
  const copy = { ...record };
  for (const name in copy) {
    const value = copy[name];
    if (typeof value === 'object' && value !== null && Object.hasOwn(copy, name)) copy[name] = copyValue(value);
  }
  return copy;
}

function copyValue(value: OutputValue): OutputValue {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(copyValue);
  if (value instanceof Date) return new Date(value.getTime());
  return value instanceof ExactNumber ? value : copyRecord(value);
}

/** Follows names and indexes into a record, and gives `undefined` where they lead nowhere. */
export function valueAt(record: unknown, steps: readonly string[]): unknown {
  let value = record;
  for (const step of steps) {
    if (typeof value !== 'object' || value === null || !Object.hasOwn(value, step)) return undefined;
    value = (value as Record<string, unknown>)[step];
  }
  return value;
}
