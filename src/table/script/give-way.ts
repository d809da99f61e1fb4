// Writes that take their rows in the order of their keys cannot deadlock, but some scripts must keep another order. Such a
// script first locks the rows that already exist, in the order of their keys. It cannot lock a new row ahead of time, so it
// also limits how long it waits for a lock. If that time runs out, it gives way: its transaction fails and starts again.
//
// Undoing only the script would not help. PostgreSQL makes whoever waits for a row of a finished step wait until the whole
// transaction ends. So this throws a GaveWayError, since only an error ends a transaction from inside the host's code.
import { GaveWayError } from '../../internal/transient-error.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { RunStatements } from '../../store/tx-lookup.js';
import type { Rows } from '../rows/rows.js';
import { keyOrder } from '../statement/expressions.js';
import { narrowShape } from '../statement/shape.js';
import type { Source } from '../statement/source.js';
import { IS_STORED, joinStored } from '../statement/stored-row.js';
import { inKeyOrder, type KeyRanks } from './key-order.js';
import { cutInOrder } from './parts.js';
import type { OnError } from './program.js';
import { runScript, type ScriptOutcome, type Step } from './script.js';
import { execute, stepMaker } from './steps.js';

const LOCK_NOT_AVAILABLE = '55P03';

/** This is well below the second after which PostgreSQL, by default, looks for a deadlock and fails one of its members. */
const LIMIT_WAITS: Step = { text: `PERFORM set_config('lock_timeout', '100ms', true)` };

/** Does what `runScript` does, for steps that do not take their rows in the order of the keys. */
export async function runScriptGivingWay(
  run: RunStatements,
  steps: readonly Step[],
  onError: OnError,
  rows: Rows,
  keys: KeyRanks,
): Promise<ScriptOutcome> {
  try {
    return await runScript(run, [...lockExistingRows(rows, keys), LIMIT_WAITS, ...steps], onError);
  } catch (cause) {
    if (sqlStateOf(cause) !== LOCK_NOT_AVAILABLE) throw cause;
    throw new GaveWayError(cause);
  }
}

function lockExistingRows(rows: Rows, keys: KeyRanks): Step[] {
  const [index] = rows.table.keyIndexes;
  if (!index || !rows.table.changesRows) return [];
  const lock = (source: Source): string => {
    const sorted = `(SELECT * FROM ${source.sql} AS sent ORDER BY ${keyOrder(index, source.proposed)})`;
    const query = `SELECT count(${IS_STORED}) FROM ${sorted} AS sent ${joinStored(source, [], 'FOR NO KEY UPDATE')}`;
    return execute(source, query, 'INTO etl_new');
  };
  const positions = inKeyOrder([...keys.keys()], keys);
  return cutInOrder(rows, positions).map(stepMaker(rows, narrowShape(rows, positions), lock));
}
