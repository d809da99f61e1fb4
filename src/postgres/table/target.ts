import { TransientError } from '../../internal/transient-error.js';
import { isJsonObject, type JsonObject } from '../../json/exact-number.js';
import { readJsonArray } from '../../json/parse.js';
import { stringify } from '../../json/stringify.js';
import { EtlProblem, pointerTo } from '../../problems/problem.js';
import { appendingTargets, builtInTargets, directCallOf, refuseRecords } from '../../store/built-in.js';
import { receipt } from '../../store/receipt.js';
import type { TargetContext } from '../../store/target.js';
import { classify } from '../drivers/classify.js';
import type { Statement } from '../drivers/driver.js';
import { withStatements } from '../drivers/statements-of.js';
import { type Sender, shortcuts } from '../keys/shortcut.js';
import { refusalOf } from './blame.js';
import { insertStatement, insertsAll } from './insert.js';
import { KnownTables } from './known-tables.js';
import { planTable, type TablePlan, type TableTargetOptions } from './options.js';
import { type Input, Rows } from './rows.js';
import { Tries } from './savepoints.js';
import type { Table } from './table.js';
import { allAtOnce, checkValues, countsFrom, deferredChecks, type TableCounts, writeCarefully } from './write.js';

/** A target's context, of which `tableTarget` needs only a part. */
interface Context extends Partial<Omit<TargetContext<unknown, unknown>, 'tx' | 'principal'>> {
  readonly tx: SqlTx;
  readonly principal: string | undefined;
}

type Having<Method extends string> = Method extends string ? Record<Method, unknown> : never;

/** The transaction of any PostgreSQL store, known by the method with which its library runs SQL. */
type SqlTx = Having<'query' | '$queryRaw' | 'execute' | 'executeQuery' | 'raw' | 'unsafe'>;

export interface TableTarget {
  (records: readonly object[], context: Context): Promise<TableCounts>;
  /** Absent where it would have nothing to check: with `jsonColumn` alone. */
  readonly check?: (records: readonly object[], context: Context) => Promise<void>;
}

/**
 * A target that writes each record as one row. Another target may call it, with any records: it writes those that it
 * is given and never looks at `context.json`.
 */
export function tableTarget(options: TableTargetOptions): TableTarget {
  const plan = planTable(options);
  const tables = new KnownTables(plan);

  async function write(records: readonly object[], context: Context): Promise<TableCounts> {
    if (records.length === 0) return receipt({ inserted: 0, updated: 0, unchanged: 0 });
    const direct = directCallOf(context, write, records);
    const input = checkPrincipal(plan, direct ?? copyOf(records, context));
    // A calling target may yet write what a deferred constraint waits for.
    const closing = (table: Table) => (direct ? deferredChecks(table) : []);

    return withTries(context.tx, async (tries) => {
      const quick = inOneStatement(input);
      if (quick) {
        const { replies } = await tries.attempt([quick.statement, ...closing(quick.rows.table)]);
        if (replies) return receipt(countsFrom(quick.rows, replies));
      }
      const table = await tables.read(tries.run, input.principal);
      return receipt(
        await orRefuse(tries, table, input, records, (rows) => writeCarefully(tries, rows, closing(rows.table))),
      );
    });
  }

  /** The statement that writes the whole batch, if the table is as it was and no record is bad. */
  function inOneStatement(input: Input, sender?: Sender): { rows: Rows; statement: Statement } | undefined {
    const guess = tables.guess(input.principal);
    const rows = guess && new Rows(guess, input);
    const positions = rows && allAtOnce(rows);
    return positions && { rows, statement: insertStatement(rows, positions, sender) };
  }

  shortcuts.set(write, (call, sender) => {
    const quick = call.records.length > 0 && !lacksPrincipal(plan, call) && inOneStatement(call, sender);
    if (!quick) return undefined;
    const { rows, statement } = quick;
    return { statement, result: insertsAll(rows.table) ? JSON.stringify(countsFrom(rows, [])) : undefined };
  });

  async function check(records: readonly object[], context: Context): Promise<void> {
    if (records.length === 0) return;
    const input = checkPrincipal(plan, directCallOf(context, check, records) ?? copyOf(records, context));
    await withTries(context.tx, async (tries) => {
      const table = await tables.confirm(tries.run, input.principal);
      await orRefuse(tries, table, input, records, (rows) => checkValues(tries, rows));
    });
  }

  /** A failure or refusal leaves nothing written, and stands only if the table has not changed meanwhile. */
  async function orRefuse<T>(
    tries: Tries,
    table: Table,
    input: Input,
    records: readonly object[],
    work: (rows: Rows) => Promise<T>,
  ): Promise<T> {
    try {
      return await tries.atomically(async () => {
        const rows = new Rows(table, input);
        const result = await work(rows);
        if (rows.faults.size > 0) throw refusalOf(rows.faults, records);
        return result;
      });
    } catch (error) {
      if (classify(error) instanceof TransientError) throw error;
      const fresh = await tables.read(tries.run, input.principal);
      if (fresh.description === table.description) throw error;
      return orRefuse(tries, fresh, input, records, work);
    }
  }

  builtInTargets.add(write);
  if (!plan.onConflict) appendingTargets.set(write, { readsMembers: plan.members.size > 0 });
  return plan.members.size > 0 || plan.principalColumn ? Object.assign(write, { check }) : write;
}

/** A null in the key would conflict with nothing. */
const lacksPrincipal = ({ onConflict, principalColumn }: TablePlan, { principal }: Input): boolean =>
  onConflict !== undefined && principalColumn !== undefined && principal === undefined;

function checkPrincipal(plan: TablePlan, input: Input): Input {
  if (lacksPrincipal(plan, input)) throw new EtlProblem('etl_idempotency_principal_required');
  return input;
}

/** Records from a calling target may hold a Date, a bigint or undefined, and have passed no rule. */
function copyOf(records: readonly object[], { principal, onInvalid = 'refuse' }: Context): Input {
  const json = stringify(records);
  const { elements, bytes, unstorable } = readJsonArray(Buffer.from(json), Infinity, json);
  const others = elements.flatMap((each, at) =>
    isJsonObject(each) ? [] : { pointer: pointerTo(at), rule: 'not_an_object' },
  );
  if (unstorable.length + others.length > 0) throw refuseRecords(records, [...unstorable, ...others]);
  return { records: elements as JsonObject[], json, bytes, principal, onInvalid };
}

function withTries<T>(tx: object, call: (tries: Tries) => Promise<T>): Promise<T> {
  return withStatements(tx, (run) => call(new Tries(run)));
}
