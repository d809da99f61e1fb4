// The way to write a batch that one INSERT could not write. A script writes it in several parts, and if that fails too, the
// search names the bad records. Either all the records are written or none is.
import { TransientError } from '../../internal/transient-error.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { Constraint } from '../catalog/facts.js';
import type { Rows } from '../rows/rows.js';
import type { Savepoints } from '../savepoints.js';
import { runScriptGivingWay } from '../script/give-way.js';
import { rankKeys } from '../script/key-order.js';
import { withoutOldVersions } from '../script/old-versions.js';
import { partsOf } from '../script/parts.js';
import { mayBeRecordError } from '../script/program.js';
import { type Part, runScript, type Step } from '../script/script.js';
import { checkConstraints, countingInsertText, framed, insertStepMaker } from '../script/steps.js';
import { probeValues } from '../search/probe.js';
import { search } from '../search/search.js';
import { countsOf, type TableCounts } from '../statement/counts.js';

/** Whether a constraint was broken, or one statement would have changed a row twice. */
const isClash = (error: unknown): boolean => /^2[13]/.test(sqlStateOf(error) ?? '');

/** Gives the counts, or else writes nothing and leaves the faults in `rows`. `firstError` is that of the one statement. */
export async function writeInParts(
  db: Savepoints,
  rows: Rows,
  deferred: readonly Constraint[],
  firstError: unknown,
): Promise<TableCounts | undefined> {
  const { plan, remembersDeletes } = rows.table;
  await probeValues(db, rows);
  const hasBadValues = rows.faults.size > 0;
  const positions = rows.goodPositions();
  // Under `skip`, the other records are tried as well and then undone, so that one refusal can name every bad record.
  if (positions.length === 0 || (hasBadValues && rows.input.onInvalid !== 'skip')) return undefined;

  const keys = await rankKeys(db.run, rows, positions);
  function stepsOf(parts: readonly Part[]): Step[] {
    const inserts = parts.map(insertStepMaker(rows, positions, countingInsertText));
    return framed(rows.table, [...withoutOldVersions(rows, inserts, keys), { text: checkConstraints(deferred) }]);
  }

  const parts = partsOf(rows, positions, keys);
  const hasFailedAlready = parts.length === 1 && isClash(firstError);
  if (!hasFailedAlready) {
    try {
      const run = hasBadValues ? db.runAndUndo : db.run;
      // A delete that finds no row takes no lock, so a later part would lock that key out of order.
      const written = await (rows.hasDeletes && !remembersDeletes && parts.length > 1
        ? runScriptGivingWay(run, stepsOf(parts), 'stop', rows, keys)
        : runScript(run, stepsOf(parts), 'stop'));
      return hasBadValues ? undefined : countsOf(plan, rows.count, written);
    } catch (error) {
      if (!mayBeRecordError(error)) throw error;
    }
  }

  const partsThatPassed = await search(db, rows, keys, deferred);
  if (rows.faults.size > 0) return undefined;

  // No record is bad. Either they need the order that the search found, or another transaction has since committed a row
  // that they lacked.
  try {
    return countsOf(plan, rows.count, await runScriptGivingWay(db.run, stepsOf(partsThatPassed), 'stop', rows, keys));
  } catch (error) {
    if (!isClash(error)) throw error;
    throw new TransientError('Rows changed while a batch was searched for bad records', { cause: error });
  }
}
