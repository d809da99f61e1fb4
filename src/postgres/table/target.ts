import { isJsonObject, type JsonObject } from '../../json/exact-number.js';
import { readArray } from '../../json/reader.js';
import { stringify } from '../../json/stringify.js';
import { EtlProblem, pointerTo } from '../../problems/problem.js';
import { builtInTargets, type DirectCall, directCallOf, refuseRecords } from '../../store/built-in.js';
import { receipt } from '../../store/receipt.js';
import type { TargetContext } from '../../store/target.js';
import { isRefusedByDatabase } from '../drivers/classify.js';
import { withStatements } from '../drivers/statements-of.js';
import { shortcuts } from '../keys/shortcut.js';
import { refusalOf } from './blame.js';
import { insertsAll } from './insert.js';
import { KnownTables } from './known-tables.js';
import { planTable, type TablePlan, type TableTargetOptions } from './options.js';
import { checkValues } from './probe.js';
import { type Input, Rows } from './rows.js';
import { Savepoints } from './savepoints.js';
import { TABLE_CHANGED } from './stamp.js';
import { traitsOf } from './traits.js';
import { countsFrom, oneStatement, type TableCounts, writeAtOnce, writeInParts } from './write.js';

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
    const input = checkPrincipal(plan, direct ? inputOf(plan, direct) : copyOf(records, context));
    return withSavepoints(context.tx, async (db) => {
      let table = tables.guess(input.principal) ?? (await tables.read(db, input.principal));
      for (;;) {
        const rows = new Rows(table, input);
        // A calling target may yet write what a deferred constraint waits for.
        const deferred = direct ? table.deferredConstraints : [];
        const { counts, error } = await writeAtOnce(db, rows, deferred);
        if (counts) return receipt(counts);

        if (String(error).includes(TABLE_CHANGED)) tables.doubt();
        table = await tables.confirm(db, input.principal, table);
        if (table !== rows.table) continue;
        try {
          const written = await writeInParts(db, rows, deferred, error);
          if (!written) throw refusalOf(rows.faults, records);
          return receipt(written);
        } catch (failure) {
          // The database's own error stands only if the table has not changed meanwhile.
          if (isRefusedByDatabase(failure)) table = await tables.read(db, input.principal);
          if (table === rows.table) throw failure;
        }
      }
    });
  }

  shortcuts.set(write, (call, sender) => {
    const table = call.batch.count > 0 && !lacksPrincipal(plan, call) && tables.guess(call.principal);
    const rows = table && new Rows(table, inputOf(plan, call));
    const statement = rows && oneStatement(rows, sender);
    if (!statement) return undefined;
    return { statement, result: insertsAll(table) ? JSON.stringify(countsFrom(rows)) : undefined };
  });

  async function check(records: readonly object[], context: Context): Promise<void> {
    if (records.length === 0) return;
    const direct = directCallOf(context, check, records);
    const input = checkPrincipal(plan, direct ? inputOf(plan, direct) : copyOf(records, context));
    await withSavepoints(context.tx, async (db) => {
      const rows = new Rows(await tables.confirm(db, input.principal), input);
      await checkValues(db, rows);
      if (rows.faults.size > 0) throw refusalOf(rows.faults, records);
    });
  }

  const traits = traitsOf(tables);
  builtInTargets.set(write, traits).set(check, traits);
  return plan.members.size > 0 || plan.principalColumn ? Object.assign(write, { check }) : write;
}

/** A null in the key would conflict with nothing. */
const lacksPrincipal = ({ onConflict, principalColumn }: TablePlan, { principal }: Pick<Input, 'principal'>): boolean =>
  onConflict !== undefined && principalColumn !== undefined && principal === undefined;

function checkPrincipal(plan: TablePlan, input: Input): Input {
  if (lacksPrincipal(plan, input)) throw new EtlProblem('etl_idempotency_principal_required');
  return input;
}

function inputOf(plan: TablePlan, { batch, principal, onInvalid }: DirectCall): Input {
  const { bytes, count } = batch;
  if (plan.members.size === 0) return { records: new Array(count).fill({}), json: '', bytes, principal, onInvalid };
  const text = batch.form === 'text' ? batch.text : readArray(bytes).text;
  return { records: text.toValues(batch.json) as JsonObject[], json: batch.json, bytes, principal, onInvalid };
}

/** Records from a calling target may hold a Date, a bigint or undefined, and have passed no rule. */
function copyOf(records: readonly object[], { principal, onInvalid = 'refuse' }: Context): Input {
  const json = stringify(records);
  const bytes = Buffer.from(json);
  const { text, unstorable } = readArray(bytes);
  const elements = text.toValues(json);
  const others = elements.flatMap((each, at) =>
    isJsonObject(each) ? [] : { pointer: pointerTo(at), rule: 'not_an_object' },
  );
  if (unstorable.length + others.length > 0) throw refuseRecords(records, [...unstorable, ...others]);
  return { records: elements as JsonObject[], json, bytes, principal, onInvalid };
}

function withSavepoints<T>(tx: object, call: (db: Savepoints) => Promise<T>): Promise<T> {
  return withStatements(tx, (run) => call(new Savepoints(run)));
}
