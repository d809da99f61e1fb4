import { ExactNumber } from './exact-number.js';
import { MAX_DEPTH } from './reader.js';

/**
 * Like `JSON.stringify`, but it prints `bigint` and `ExactNumber` as numbers, and throws a `TypeError` where that
 * would lose data in silence: `NaN`, an infinity, an invalid `Date`, a `Map`, a `Set` or a promise.
 */
export function stringify(value: unknown): string {
  const text = print(value, '', 0);
  if (text === undefined) throw new TypeError(`stringify: ${typeof value} is not JSON`);
  return text;
}

/** Prints a value that will stand inside an array, and so may be nested one level less deeply. */
export function stringifyElement(value: unknown): string {
  return print(value, '', 1) ?? 'null';
}

function print(input: unknown, name: string, depth: number): string | undefined {
  if (input instanceof ExactNumber || typeof input === 'bigint') return String(input);
  if (input instanceof Date && Number.isNaN(input.getTime())) throw new TypeError('stringify: invalid Date');
  const toJSON = (input as { toJSON?: unknown } | null | undefined)?.toJSON;
  const value: unknown = typeof toJSON === 'function' ? toJSON.call(input, name) : input;

  if (value instanceof ExactNumber || typeof value === 'bigint') return String(value);
  if (typeof value === 'number' && !Number.isFinite(value)) throw new TypeError(`stringify: ${value} is not JSON`);
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  if (depth >= MAX_DEPTH) throw new TypeError(`stringify: the value is circular or nested deeper than ${MAX_DEPTH}`);

  if (Array.isArray(value)) {
    return `[${Array.from(value, (item, index) => print(item, String(index), depth + 1) ?? 'null').join(',')}]`;
  }
  const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
  if (kind === 'Number' || kind === 'String' || kind === 'Boolean') return print(value.valueOf(), name, depth);
  if (kind !== 'Object') throw new TypeError(`stringify: a ${kind} is not JSON`);
  if (Object.values(value).every(isPlainScalar)) return JSON.stringify(value);

  const members: string[] = [];
  for (const [member, item] of Object.entries(value)) {
    const text = print(item, member, depth + 1);
    if (text !== undefined) members.push(`${JSON.stringify(member)}:${text}`);
  }
  return `{${members.join(',')}}`;
}

function isPlainScalar(value: unknown): boolean {
  return typeof value === 'string' || typeof value === 'boolean' || value === null || Number.isFinite(value);
}
