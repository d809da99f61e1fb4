// Writers that take their rows in the order of their keys cannot deadlock. A script that must keep another order first
// locks the rows that exist, in the order of their keys, and after that limits its waits. If it has waited that long
// while another transaction waits for it, it gives way by failing its whole transaction. Undoing the script alone would not do: whoever waits for a row
// that one of its steps has written waits for the end of the transaction.
import { GaveWayError } from '../../internal/transient-error.js';
import { sqlStateOf } from '../../store/error-facts.js';
import { narrowShape } from '../catalog/shape.js';
import type { Rows } from '../rows/rows.js';
import { joinStored } from '../rows/stored-row.js';
import { keyOrder } from '../write/expressions.js';
import type { Step } from '../write/script.js';
import type { Source } from '../write/source.js';
import { inKeyOrder, type KeyRanks } from './links.js';
import { execute, inParts, stepsOfShape } from './steps.js';

const LOCK_NOT_AVAILABLE = '55P03';

/** Well below the second after which PostgreSQL, by default, looks for a deadlock. */
const LONGEST_WAIT = '100ms';

export async function givingWay<Outcome>(
  rows: Rows,
  keys: KeyRanks,
  steps: readonly Step[],
  run: (steps: readonly Step[]) => Promise<Outcome>,
): Promise<Outcome> {
  try {
    return await run([
      ...lockingSteps(rows, keys),
      { text: `PERFORM set_config('lock_timeout', '${LONGEST_WAIT}', true)` },
      ...steps,
    ]);
  } catch (error) {
    throw sqlStateOf(error) === LOCK_NOT_AVAILABLE ? new GaveWayError(error) : error;
  }
}

function lockingSteps(rows: Rows, keys: KeyRanks): Step[] {
  const [index] = rows.table.keyIndexes;
  if (!index || rows.table.updated.length === 0) return [];
  const lock = (source: Source): string => {
    const sorted = `(SELECT * FROM ${source.sql} AS sent ORDER BY ${keyOrder(index, source.proposed)})`;
    const query = `SELECT count(old.etl_found) FROM ${sorted} AS sent ${joinStored(source, [], 'FOR NO KEY UPDATE')}`;
    return execute(source, query, 'INTO etl_new');
  };
  const positions = inKeyOrder([...keys.keys()], keys);
  return inParts(rows, positions, () => '').map(stepsOfShape(rows, narrowShape(rows, positions), lock));
}
