import { UsageError } from '../../internal/usage-error.js';
import type { JsonObject } from '../../json/exact-number.js';
import { readJsonArray } from '../../json/parse.js';
import { stringify } from '../../json/stringify.js';
import { EtlProblem } from '../../problems/problem.js';
import type { TargetContext } from '../../store/target.js';
import type { PostgresTx } from '../drivers/guarded-tx.js';

import { checkKeys, checkPrincipal, keyedSource, probeValues } from './checks.js';
import { describeTable } from './describe.js';
import { planTable, type TablePlan, type TableTargetOptions } from './options.js';
import { type Rows, toRows } from './rows.js';
import { insertRows, upsertRows } from './write.js';

type Context = Omit<TargetContext<PostgresTx>, 'context'>;

export interface TableTarget {
  (records: object[], context: Context): Promise<unknown>;
  readonly check: (records: object[], context: Context) => Promise<void>;
}

/**
 * A target that writes each record as one row. Another target may call it, with any records: it writes those that it
 * is given and never looks at `context.json`.
 */
export function tableTarget(options: TableTargetOptions): TableTarget {
  const plan = planTable(options);
  const { onConflict } = plan;

  const write = async (records: object[], context: Context): Promise<void> => {
    if (records.length === 0) return;
    const { rows, source } = await checkRows(plan, records, context);
    // Where every column is in the key, there is nothing to update.
    if (onConflict?.action === 'update' && rows.columns.some(({ name }) => !onConflict.key.includes(name)))
      await upsertRows(context.tx, plan, source, rows);
    else await insertRows(context.tx, plan, rows);
  };
  const check = async (records: object[], context: Context): Promise<void> => {
    if (records.length > 0) await checkRows(plan, records, context);
  };
  return Object.assign(write, { check });
}

function sqlTx(tx: PostgresTx): PostgresTx {
  if (typeof tx?.query !== 'function') throw new UsageError('tableTarget needs postgresStore or pgliteStore');
  return tx;
}

async function checkRows(
  plan: TablePlan,
  records: object[],
  { tx, principal }: Context,
): Promise<{ rows: Rows; source: string }> {
  // A null in the key would conflict with nothing.
  if (plan.onConflict && plan.principalColumn && principal === undefined) {
    throw new EtlProblem('etl_idempotency_principal_required');
  }
  const typeOf = await describeTable(sqlTx(tx), plan.table);
  // Records from a calling target may hold a Date, a bigint or undefined.
  const asJson = readJsonArray(Buffer.from(stringify(records))).elements as JsonObject[];
  const rows = toRows(plan, typeOf, asJson, principal);
  if (plan.principalColumn && principal) await checkPrincipal(tx, typeOf(plan.principalColumn), principal);
  await probeValues(tx, rows);
  const source = keyedSource(rows, plan.onConflict?.key ?? [], typeOf);
  if (plan.onConflict) await checkKeys(tx, source, plan.onConflict.key, rows);
  return { rows, source };
}
