// One INSERT checks its foreign keys when it has written all its rows, so a record may point to a later one. The search
// writes one record at a time, and so must know which records each one needs. A record needs:
// - the record before it with the same conflict key;
// - the record that its foreign key points to;
// - the record whose row has, so far, the value that it wants in a deferrable unique column.
// The database compares the values, since it knows when two spellings are the same value.
import type { RunStatements } from '../../store/tx-lookup.js';
import type { Constraint } from '../catalog/facts.js';
import type { Table } from '../catalog/table.js';
import type { Rows } from '../rows/rows.js';
import { type KeyRanks, readPairs } from '../script/key-order.js';
import { mayCascade } from '../script/parts.js';
import type { Part } from '../script/script.js';
import type { Values } from '../statement/expressions.js';
import { shapeOf } from '../statement/shape.js';
import { Source } from '../statement/source.js';
import { completed, joinStored, oldValues } from '../statement/stored-row.js';

/** By position, the records that may have to be written before this one, or together with it. */
export type Needs = ReadonlyMap<number, readonly number[]>;

export async function findNeeds(run: RunStatements, rows: Rows, positions: Part, keys: KeyRanks): Promise<Needs> {
  const { table } = rows;
  const needs = new Map<number, number[]>();
  function add(position: number, needed: number): void {
    if (position === needed) return;
    const known = needs.get(position);
    if (known) known.push(needed);
    else needs.set(position, [needed]);
  }

  const lastOfKey = new Map<number, number>();
  for (const [position, key] of keys) {
    add(position, lastOfKey.get(key) ?? position);
    lastOfKey.set(key, position);
  }
  // A record that is moved past a delete could be refused for that, so among such deletes all stay in their places.
  if (positions.length < 2 || mayCascade(rows)) return needs;

  for (const constraint of linkingConstraints(table)) {
    const source = new Source(table, shapeOf(rows, positions));
    const holders = await readPairs(run, holdersQuery(source, constraint), source, rows, positions);
    for (const [position, holder] of holders) add(position, positions[holder] as number);
  }
  return needs;
}

/** The constraints through which one record can need another. */
function linkingConstraints(table: Table): Constraint[] {
  return table.facts.constraints
    .filter(
      ({ kind, references, isDeferrable }) => references || (kind === 'u' && isDeferrable && table.updated.length),
    )
    .map((constraint) => withoutDefaultedColumns(table, constraint))
    .filter(({ columns }) => columns.some((name) => table.isFromRecord(name)));
}

/**
 * Leaves out the columns of a foreign key that no record gives, such as a tenant that a default fills. Leaving columns out
 * can only match more records, which is safe: a needless link costs time, but a missed one may cost a wrong refusal.
 */
function withoutDefaultedColumns(table: Table, constraint: Constraint): Constraint {
  const { columns, references } = constraint;
  if (!references) return constraint;
  const isGiven = (_: string, at: number): boolean => table.isFromRecord(references[at] as string);
  return { ...constraint, columns: columns.filter(isGiven), references: references.filter(isGiven) };
}

/**
 * A query for the number of each record, with the number of the first record that holds the values which it wants for the
 * constraint's columns. It lists every record twice, once with the values that it wants and once with those that it holds,
 * and brings equal values together with a window.
 */
function holdersQuery(source: Source, { columns, references }: Constraint): string {
  const { table } = source;
  const isUpsert = table.updated.length > 0;
  const afterWrite: Values = (name) =>
    isUpsert && !table.column(name).generatedFrom ? completed(source, table.column(name)) : source.proposed(name);
  const wanted = columns.map(afterWrite);
  const held = references ? references.map(afterWrite) : columns.map(oldValues(table));

  // A trigger may tidy the text of a key, so with a trigger the values also match in another case or with spaces around them.
  const tidied = (value: string, at: number): string =>
    table.facts.hasInsertTrigger && table.column(columns[at] as string).collation
      ? `lower(trim(${value}::text))`
      : value;
  const read = [...new Set([...columns, ...(references ?? [])])].map((name) => table.column(name));
  const records = `${source.sql} AS sent ${isUpsert ? joinStored(source, read) : ''}`;
  const names = columns.map((_, at) => `value${at}`).join(', ');
  return `SELECT number, holder FROM (
    SELECT number, holds, min(number) FILTER (WHERE holds) OVER (PARTITION BY ${names}) AS holder
    FROM (SELECT etl_number, false, ${wanted.map(tidied)} FROM ${records}
      UNION ALL SELECT etl_number, true, ${held.map(tidied)} FROM ${records}) AS both_lists (number, holds, ${names})
    WHERE num_nulls(${names}) = 0) AS matched
  WHERE NOT holds AND holder IS NOT NULL`;
}
