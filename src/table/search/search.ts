// The search finds the records that the table refuses. One script writes the records one at a time and notes the error of
// each. The script is always undone, so the search only names records and never stores any.
//
// 1. needs.ts finds the records that need others, such as a child its parent, and needs-order.ts puts those others first.
// 2. The script runs.
// 3. blame.ts turns each error into a fault of its record, or fails the batch if no record is at fault.
// 4. doubtful-faults.ts takes back the faults that may only follow from those of other records.
import type { Constraint } from '../catalog/facts.js';
import type { Rows } from '../rows/rows.js';
import type { Savepoints } from '../savepoints.js';
import { runScriptGivingWay } from '../script/give-way.js';
import { inKeyOrder, type KeyRanks } from '../script/key-order.js';
import { withoutOldVersions } from '../script/old-versions.js';
import { type Part, runScript, type ScriptOutcome, type Step, type StepError } from '../script/script.js';
import { framed, insertStepMaker, insertText, setConstraints } from '../script/steps.js';
import { canShareInsert } from '../statement/shape.js';
import { blameRecords } from './blame.js';
import { forgetDoubtfulFaults } from './doubtful-faults.js';
import { findNeeds, type Needs } from './needs.js';
import { inOrderOfNeeds } from './needs-order.js';

/** Adds the faults that it finds to `rows`. Gives the parts that it could write, in the order in which it wrote them. */
export async function search(
  db: Savepoints,
  rows: Rows,
  keys: KeyRanks,
  deferred: readonly Constraint[],
): Promise<Part[]> {
  const positions = rows.goodPositions();
  const needs = await findNeeds(db.run, rows, positions, keys);
  const { succeeded, errors } = await tryEachRecord(db, rows, keys, needs, deferred);

  const refused = new Map<number, StepError>();
  for (const [{ part = [] }, error] of errors) {
    // A step without records has failed, so no record is at fault.
    if (part.length === 0) throw error;
    // The error of a longer part says nothing, since its records were then tried one by one.
    if (part.length === 1) refused.set(part[0] as number, error);
  }

  // A record that failed at first and passed in a later pass is good. But if no record is bad, the batch will be stored
  // in this very order, and then a record that was overtaken must keep its error.
  const writtenParts = succeeded.flatMap(({ part }) => (part?.length ? [part] : []));
  const written = writtenParts.flat();
  const isClean = rows.faults.size === 0 && written.length === positions.length;
  const overtaken = isClean ? findOvertaken(written, keys) : new Set<number>();
  for (const position of written) if (!overtaken.has(position)) refused.delete(position);

  await blameRecords(db, rows, refused);
  await forgetDoubtfulFaults(db, rows, keys, needs, deferred);
  return writtenParts;
}

function tryEachRecord(
  db: Savepoints,
  rows: Rows,
  keys: KeyRanks,
  needs: Needs,
  deferred: readonly Constraint[],
): Promise<ScriptOutcome> {
  const { table } = rows;
  const positions = rows.goodPositions();
  // Key order cannot deadlock. Where records can affect each other, though, it would change which of them is refused.
  const usesKeyOrder = keys.size > 0 && !table.recordsInteract;
  const parts = usesKeyOrder ? inKeyOrder(positions, keys).map((each) => [each]) : inOrderOfNeeds(positions, needs);

  const insert = insertStepMaker(rows, positions, insertText);
  const inserts = parts.flatMap((part): Step | Step[] => {
    if (part.length === 1) return insert(part);
    // Records that need each other are tried together first, and one by one only if that fails.
    const oneByOne = part.map((position) => insert([position]));
    return canShareInsert(rows, part) ? [{ ...insert(part), replaces: part.length }, ...oneByOne] : oneByOne;
  });
  const steps = framed(table, [
    { text: setConstraints(deferred, 'IMMEDIATE') },
    // If a trigger refuses even a statement without rows, its error is not about any record.
    ...(table.facts.hasTriggers ? [insert([])] : []),
    ...withoutOldVersions(rows, inserts, keys),
  ]);

  // A view or a trigger can hide from `findNeeds` that a record points to a later one. Another pass then lets it through.
  const onError = table.mayPointToItself ? 'retry' : 'note';
  if (usesKeyOrder) return runScript(db.runAndUndo, steps, onError);
  return runScriptGivingWay(db.runAndUndo, steps, onError, rows, keys);
}

/** The records that were written only after a later record with the same key, whose values they would thus overwrite. */
function findOvertaken(written: readonly number[], keys: KeyRanks): Set<number> {
  const latestOfKey = new Map<number, number>();
  const overtaken = new Set<number>();
  for (const position of written) {
    const key = keys.get(position);
    if (key === undefined) continue;
    if (position < (latestOfKey.get(key) ?? 0)) overtaken.add(position);
    else latestOfKey.set(key, position);
  }
  return overtaken;
}
