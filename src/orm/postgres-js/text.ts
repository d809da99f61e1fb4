// Finds the SQL of a query of postgres.js, with its fragments and without its values, for the guard to check.
import { readFileSync } from 'node:fs';

/** What postgres.js builds SQL from. It exports none of these classes, so they are known by their members. */
interface Part {
  /** A query or a fragment has these two. Its `args` stand between its `strings`. */
  readonly strings?: readonly unknown[];
  readonly args?: readonly unknown[];
  /** Joined fragments have these two. */
  readonly items?: readonly unknown[];
  readonly separator?: unknown;
  /** A helper such as `sql(list)` has this, and `rest`. */
  readonly first?: unknown;
}

export function textOf(value: unknown): string {
  // Fragments come in a list of nothing else, so a list of values need not be walked.
  if (Array.isArray(value)) return value[0] instanceof Promise ? value.map(textOf).join(' ') : ' ';
  if (typeof value !== 'object' || value === null || Object.getPrototypeOf(value) === Object.prototype) return ' ';
  const { strings, args, items, separator, first } = value as Part;
  if (value instanceof Promise)
    return strings?.map((text, at) => (at > 0 ? textOf(args?.[at - 1]) : '') + text).join('') ?? ' ';
  if (separator instanceof Promise && items) return items.map(textOf).join(` ${textOf(separator)} `);
  return 'rest' in value ? textOfRows(Array.isArray(first) ? first : [first]) : ' ';
}

/**
 * A fragment in a helper can start a further statement only in a query without parameters. The first row of such a query
 * holds nothing but fragments, so the rows are walked only if it has one.
 */
function textOfRows(rows: readonly unknown[]): string {
  return fragmentsIn(rows[0]).length > 0 ? rows.flatMap(fragmentsIn).map(textOf).join(', ') : ' ';
}

function fragmentsIn(row: unknown): unknown[] {
  if (row instanceof Promise) return [row];
  if (typeof row !== 'object' || row === null || ArrayBuffer.isView(row)) return [];
  return Object.values(row).filter((member) => member instanceof Promise);
}

/** If the file cannot be read, postgres.js fails its query with the reason. */
export function textOfFile(path: string): string {
  try {
    return new TextDecoder().decode(readFileSync(path));
  } catch {
    return '';
  }
}
