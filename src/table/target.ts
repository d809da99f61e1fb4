import { EtlProblem, type InputError } from '../problems/problem.js';
import { ObjectRecords } from '../records/forms.js';
import { OutputRules } from '../records/outputs.js';
import type { OutputObject } from '../records/values.js';
import { RefusedRecords } from '../store/refused-records.js';
import type { TargetContext } from '../store/target.js';
import type { BuiltInTarget, WriterInput } from '../store/writer.js';
import { planTable, type TableTargetOptions } from './options.js';
import { TableWriter } from './table-writer.js';
import { groupOpenerOf } from './write/job-groups.js';
import type { TableCounts } from './write/write.js';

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
  const table = new TableWriter(plan);
  const needsCheck = plan.members.size > 0 || plan.principalColumn !== undefined;

  // A calling target may yet write what a deferred constraint waits for, so for its records those are left to the commit.
  const target: TableTarget = (records, context) =>
    withOwnRecords(records, context, (input) => table.write(input, context.tx, false));
  const check: TableTarget['check'] = needsCheck
    ? (records, context) => withOwnRecords(records, context, (input) => table.check(input, context.tx))
    : undefined;

  const writer: BuiltInTarget['writer'] = {
    standsFor: { target, check },
    write: (input, { tx }) => table.write(input, tx, true),
    check: check && ((input, { tx }) => table.check(input, tx)),
    takesObjects: false,
    mayOverwriteNewer: plan.onConflict !== undefined && !plan.onConflict.newerBy,
    shortcut: (input, sender) => table.shortcut(input, sender),
    openGroup: plan.onConflict ? undefined : groupOpenerOf(table.tables),
  };
  return Object.assign(target, check && { check }, { writer });
}

/** Records from a calling target have passed no rule, and a refusal must say which objects its pointers lead to. */
async function withOwnRecords<T>(
  records: readonly object[],
  { principal, onInvalid = 'refuse' }: Context,
  call: (input: WriterInput) => Promise<T>,
): Promise<T> {
  const rules = new OutputRules({ allowsCollisions: true });
  const checked = Array.from(records, (record) => rules.check(record));
  const errors = checked.flatMap((found, at): InputError[] =>
    Array.isArray(found) ? found.map(({ pointer, rule }) => ({ pointer: `/${at}${pointer}`, rule })) : [],
  );
  if (errors.length > 0) throw new RefusedRecords(records, errors, rules.cause);
  try {
    return await call({
      records: new ObjectRecords(checked as OutputObject[], rules.hasExactNumbers),
      principal,
      onInvalid,
    });
  } catch (error) {
    const isRefusal = error instanceof EtlProblem && error.errorCode === 'etl_invalid_record';
    throw isRefusal ? new RefusedRecords(records, error.errors, error.cause) : error;
  }
}
