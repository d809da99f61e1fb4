// Finds the records that the table refuses. One script writes them one at a time, notes each error, and is undone.

import type { Constraint } from '../catalog/describe.js';
import { canShareInsert } from '../catalog/shape.js';
import type { Rows } from '../rows/rows.js';
import type { Savepoints } from '../write/savepoints.js';
import { runScript, type StepError } from '../write/script.js';
import { groupsInOrder } from '../write/write-order.js';
import { blameRecords, forgetDoubtfulFaults } from './blame.js';
import { givingWay } from './give-way.js';
import { findNeeds, inKeyOrder, type KeyRanks } from './links.js';
import { withoutOldVersions } from './old-versions.js';
import { type Part, type PartStep, preferIndexes, setConstraints, stampStep, writerOf } from './steps.js';

/** Adds the faults that it finds to `rows`. Gives the parts that it could write, in the order in which it did. */
export async function search(
  db: Savepoints,
  rows: Rows,
  keys: KeyRanks,
  deferred: readonly Constraint[],
): Promise<Part[]> {
  const { table } = rows;
  const positions = rows.sound();
  const needs = await findNeeds(db.run, rows, positions, keys);
  const keepsKeyOrder = keys.size > 0 && !table.recordsInteract;
  const groups = keepsKeyOrder ? inKeyOrder(positions, keys).map((each) => [each]) : groupsInOrder(positions, needs);

  const write = writerOf(rows, positions, false);
  const writes = groups.flatMap((group) => {
    if (group.length === 1) return write(group);
    // Records that need each other are tried together first, and alone only if that fails.
    const alone = group.map((position) => write([position]));
    return canShareInsert(rows, group) ? [{ ...write(group), replaces: group.length }, ...alone] : alone;
  });
  const steps: PartStep[] = [
    ...preferIndexes(table),
    { text: setConstraints(deferred, 'IMMEDIATE') },
    // A trigger that refuses even a statement without rows is not about any record.
    ...(table.facts.hasTriggers ? [write([])] : []),
    ...withoutOldVersions(rows, writes, keys),
    stampStep(table),
  ];
  const run = (all: readonly PartStep[]) => runScript(db.rehearse, all, table.mayPointToItself ? 'retry' : 'note');
  const { succeeded, errors } = await (keepsKeyOrder ? run(steps) : givingWay(rows, keys, steps, run));

  const written = succeeded.flatMap(({ part }) => (part?.length ? [part] : []));
  const refused = new Map<number, StepError>();
  for (const [{ part = [] }, error] of errors) {
    if (part.length === 0) throw error;
    if (part.length === 1) refused.set(part[0] as number, error);
  }
  const isClean =
    rows.faults.size === 0 && written.reduce((count, { length }) => count + length, 0) === positions.length;
  const overtaken = isClean ? findOvertaken(written, keys) : new Set<number>();
  for (const part of written) for (const position of part) if (!overtaken.has(position)) refused.delete(position);

  await blameRecords(db, rows, refused);
  await forgetDoubtfulFaults(db, rows, keys, needs, deferred);
  return written;
}

/** The records that passed only after a later one of their key. Written in that order, they would undo the later one. */
function findOvertaken(written: readonly Part[], keys: KeyRanks): Set<number> {
  const latest = new Map<number, number>();
  const overtaken = new Set<number>();
  for (const position of written.flat()) {
    const key = keys.get(position);
    if (key === undefined) continue;
    if (position < (latest.get(key) ?? 0)) overtaken.add(position);
    else latest.set(key, position);
  }
  return overtaken;
}
