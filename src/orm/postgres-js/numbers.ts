// postgres.js prints an object that it does not know with `'' + value`, which for an `ExactNumber` is the nearest
// double. So each one among a query's parameters is replaced by its digits. The target's records are never changed.
import { ExactNumber } from '../../json/exact-number.js';

/** What postgres.js wraps parameters in. It exports none of these classes, so they are known by their members. */
interface Wrapper {
  /** A query or a fragment has this. */
  args?: unknown;
  /** A helper such as `sql(records)` has these two. */
  first?: unknown;
  rest?: unknown;
  /** `sql.typed(value, type)` and `sql.array(value)` have this. */
  value?: unknown;
  /** Joined fragments have this. */
  items?: unknown;
}

/** Replaces each exact number in a parameter or a list of them by its digits. A wrapper is changed in place. */
export function withDigits(parameter: unknown): unknown {
  if (typeof parameter !== 'object' || parameter === null) return parameter;
  // A plain object is JSON, and `JSON.stringify` keeps the digits.
  if (Object.getPrototypeOf(parameter) === Object.prototype) return parameter;
  if (parameter instanceof ExactNumber) return parameter.literal;
  if (Array.isArray(parameter)) return parameter.map(withDigits);

  const wrapper = parameter as Wrapper;
  if (parameter instanceof Promise) wrapper.args = withDigits(wrapper.args);
  else if ('first' in wrapper && 'rest' in wrapper) wrapper.first = rowsWithDigits(wrapper);
  else if ('value' in wrapper && 'type' in wrapper) wrapper.value = withDigits(wrapper.value);
  else if ('items' in wrapper && 'separator' in wrapper) wrapper.items = withDigits(wrapper.items);
  return parameter;
}

/** Does the same for the row or rows of a helper. postgres.js takes the columns that are named, or else those of the first row. */
function rowsWithDigits({ first, rest }: Wrapper): unknown {
  const firstRow = Array.isArray(first) ? first[0] : first;
  const named = (rest as string[]).flat();
  const names = named.length > 0 || !isRow(firstRow) ? named : Object.keys(firstRow);
  return Array.isArray(first) ? first.map((row) => rowWithDigits(row, names)) : rowWithDigits(first, names);
}

const isRow = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value) && !ArrayBuffer.isView(value);

/** Each member of a row is a parameter. The row is copied if it changes. */
function rowWithDigits(given: unknown, names: readonly string[]): unknown {
  const row = withDigits(given);
  if (!isRow(row)) return row;
  let copy: object | undefined;
  // This loop runs for every value of a batch, and takes a fifth longer with `for...of`.
  for (let at = 0; at < names.length; at++) {
    const name = names[at] as string;
    const member = row[name];
    if (typeof member !== 'object' || member === null) continue;
    const value = withDigits(member);
    if (value === member) continue;
    copy ??= Object.assign(Object.create(Object.getPrototypeOf(row)) as object, row);
    Object.defineProperty(copy, name, { value, enumerable: true, configurable: true });
  }
  return copy ?? row;
}
