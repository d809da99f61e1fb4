// `tableTarget` starts here. It checks its options (options.ts), and hands each batch to a `TableWriter`. It is called in two
// ways. The API calls its `writer`, with records that have passed every rule and may still be bytes. A target that the host
// has written calls the function itself, with any objects.
import { EtlProblem, type InputError } from '../problems/problem.js';
import { ObjectRecords } from '../records/forms.js';
import { OutputRules } from '../records/output-rules.js';
import type { OutputObject } from '../records/values.js';
import { RefusedRecords } from '../store/refused-records.js';
import type { TargetContext } from '../store/target.js';
import type { BuiltInTarget, LoadBatch, WriterInput } from '../store/writer.js';
import { planTable, type TableTargetOptions } from './options.js';
import { markCheckOf } from './rows/deletes.js';
import { findLoadFaults } from './snapshot/load-faults.js';
import { type SnapshotCounts, SnapshotWriter } from './snapshot/snapshot.js';
import type { TableCounts } from './statement/counts.js';
import { TableWriter } from './table-writer.js';
import { groupOpenerOf } from './write/job-groups.js';

/** The context that your own target was given. `tableTarget` needs only its `tx` and `principal`, and reads `onInvalid`. */
interface Context extends Partial<Omit<TargetContext<unknown, unknown>, 'tx' | 'principal'>> {
  readonly tx: SqlTx;
  readonly principal: string | undefined;
}

/** For each of these methods, an object that has it. */
type Having<Method extends string> = Method extends string ? Record<Method, unknown> : never;

/** The `tx` of any PostgreSQL store. Each driver and ORM has one of these methods for running SQL. */
type SqlTx = Having<'query' | '$queryRaw' | 'execute' | 'executeQuery' | 'raw' | 'unsafe'>;

/** What `tableTarget` returns. Give it to `createEtlApi` as the `target`, or call it from a target of your own. */
export interface TableTarget {
  /** Writes the records through `context.tx`. If any record is refused, it throws and has written none. */
  (records: readonly object[], context: Context): Promise<TableCounts>;
  /**
   * Throws if a column cannot take a record's value, and writes nothing. It runs when a job is submitted. It is absent if
   * there is nothing to check, which is the case with a `jsonColumn` and neither `onConflict` nor `principalColumn`.
   */
  readonly check?: (records: readonly object[], context: Context) => Promise<void>;
  /**
   * Writes the batches, and removes the principal's rows that no record names. It is there only with `snapshots`. It may read
   * `batches` several times, and the pointers of a refusal count through all of them.
   */
  readonly snapshot?: (
    batches: AsyncIterable<readonly object[]>,
    context: Context & { readonly maxMissing?: number | undefined },
  ) => Promise<SnapshotCounts>;
}

/**
 * Makes a target that writes each record as one row of a table, with any PostgreSQL store. A value that its column would
 * change or refuse is answered with a 422 that names the record.
 *
 * A target of your own may call it too. It then writes the records that you pass, and does not read `context.json`.
 */
export function tableTarget(options: TableTargetOptions): TableTarget {
  const plan = planTable(options);
  const table = new TableWriter(plan);
  const needsCheck = plan.members.size > 0 || plan.principalColumn !== undefined;

  // A calling target may still write the row that a deferred constraint waits for, so here those are left to the commit.
  const target: TableTarget = (records, context) =>
    withGivenRecords(records, context, (input) => table.write(input, context.tx, false));
  const check: TableTarget['check'] = needsCheck
    ? (records, context) => withGivenRecords(records, context, (input) => table.check(input, context.tx))
    : undefined;

  const snapshots = plan.snapshots ? new SnapshotWriter(plan) : undefined;
  const snapshot: TableTarget['snapshot'] =
    snapshots &&
    ((batches, context) => snapshots.write({ batches: givenBatches(batches), noteProgress() {} }, context, false));

  const writer: BuiltInTarget['writer'] = {
    standsFor: { target, check, snapshot },
    write: (input, { tx }) => table.write(input, tx, true),
    snapshot: snapshots && ((input, context) => snapshots.write(input, context, true)),
    check: check && ((input, { tx }) => table.check(input, tx)),
    findLoadFaults: (load, { tx, principal }) => findLoadFaults(table, load, tx, principal as string),
    checkMade: plan.deleteWhen && markCheckOf(plan.deleteWhen),
    takesObjects: false,
    mayOverwriteNewer: plan.onConflict !== undefined && plan.newerBy.length === 0,
    shortcut: (input, store, arena) => table.shortcut(input, store, arena),
    openGroup: plan.onConflict ? undefined : groupOpenerOf(table.tables),
  };
  return Object.assign(target, check && { check }, snapshot && { snapshot }, { writer });
}

/** Nothing has checked the records of a calling target yet, so they are held to the record rules first. */
function checkGiven(records: readonly object[]): ObjectRecords {
  const rules = new OutputRules({ allowsCollisions: true });
  const checked = Array.from(records, (record) => rules.check(record));
  const errors = checked.flatMap((found, at): InputError[] =>
    Array.isArray(found) ? found.map(({ pointer, rule }) => ({ pointer: `/${at}${pointer}`, rule })) : [],
  );
  if (errors.length > 0) throw new RefusedRecords(records, errors, rules.cause);
  return new ObjectRecords(checked as OutputObject[], rules.hasExactNumbers);
}

/** A refusal carries the records with it, since its pointers lead into them and not into the request's batch. */
async function withGivenRecords<T>(
  records: readonly object[],
  { principal, onInvalid = 'refuse' }: Context,
  call: (input: WriterInput) => Promise<T>,
): Promise<T> {
  try {
    return await call({ records: checkGiven(records), principal, onInvalid });
  } catch (error) {
    const isRefusal = error instanceof EtlProblem && error.errorCode === 'etl_invalid_record';
    throw isRefusal ? new RefusedRecords(records, error.errors, error.cause) : error;
  }
}

function givenBatches(batches: AsyncIterable<readonly object[]>): AsyncIterable<LoadBatch> {
  return {
    async *[Symbol.asyncIterator]() {
      let offset = 0;
      for await (const records of batches) {
        yield { records: checkGiven(records), offset };
        offset += records.length;
      }
    },
  };
}
