// What the command adds to the server's words. It knows the file, so it can often name the very change that helps.
import { describeFault } from '../client/faults.js';
import { listOf } from '../problems/details.js';
import type { InputError } from '../problems/problem.js';
import { stepsIn } from '../records/trace.js';
import { syntaxErrorIn } from './json/record-text.js';
import type { RawRecord } from './splitter.js';

function membersOf({ bytes }: RawRecord): [string, unknown][] {
  const text = bytes.toString();
  return syntaxErrorIn(text) ? [] : Object.entries(JSON.parse(text) ?? {});
}

/** Says what to do if the server has refused a record because it has no id, or a number for one. */
export function idAdvice(record: RawRecord, error: Partial<InputError>): string | undefined {
  const [, wanted] = error.rule === 'invalid_id' ? stepsIn(error.pointer ?? '') : [];
  if (wanted === undefined) return undefined;
  const [name, value] = membersOf(record).find(([each]) => each.toUpperCase() === wanted.toUpperCase()) ?? [];
  const needs = `needs its id in "${wanted}" (invalid_id)`;
  const orSet = 'or have the server set recordId';
  if (name === undefined) return `the record ${needs}: add one, ${orSet} to another name, or to false`;
  if (name !== wanted) return `the record has "${name}", but ${needs}: rename it, ${orSet}: "${name}"`;
  if (typeof value !== 'number') return undefined;
  return `${describeFault(error)}: put it in quotes, ${orSet}: "${name}", which takes numbers`;
}

/** An empty object is left out, since PostgreSQL writes an empty array in the same way. */
const holdsJson = (cell: unknown): boolean =>
  typeof cell === 'string' && /^(\[|\{\s*")/.test(cell) && !syntaxErrorIn(cell);

/** Warns of the cells of CSV that hold a JSON object or array, which a `jsonb` column would store as a string without a word. */
export function jsonCellsAdvice(records: readonly RawRecord[]): string | undefined {
  const names = new Set(records.flatMap(membersOf).flatMap(([name, cell]) => (holdsJson(cell) ? [name] : [])));
  if (names.size === 0) return undefined;
  const fact = `the cells of ${listOf([...names], 'and')} hold JSON, but are sent as strings`;
  return `${fact}. If the server should store them as JSON, name them with --json-columns.`;
}
