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
  else if ('first' in wrapper && 'rest' in wrapper) wrapper.first = rowsWithDigits(wrapper.first);
  else if ('value' in wrapper && 'type' in wrapper) wrapper.value = withDigits(wrapper.value);
  else if ('items' in wrapper && 'separator' in wrapper) wrapper.items = withDigits(wrapper.items);
  return parameter;
}

/** Does the same for a row or a list of rows, each of whose members is a parameter. A row is copied if it changes. */
function rowsWithDigits(rows: unknown): unknown {
  if (Array.isArray(rows)) return rows.map(rowsWithDigits);
  const row = withDigits(rows);
  if (typeof row !== 'object' || row === null || ArrayBuffer.isView(row)) return row;

  const members = row as Record<string, unknown>;
  let copy: typeof members | undefined;
  for (const name in members) {
    const given = members[name];
    if (typeof given !== 'object') continue;
    const member = withDigits(given);
    if (member === given) continue;
    copy ??= Object.assign(Object.create(Object.getPrototypeOf(members)) as typeof members, members);
    copy[name] = member;
  }
  return copy ?? row;
}
