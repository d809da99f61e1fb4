// Makes a principal's rows equal to the records of a load, in the load's one transaction.
//
// 1. The table writer writes each part, and the keys of its records are noted (first-pass.ts, keys.ts).
// 2. The rows with any other key are missing (missing-rows.ts). If they are too many, the snapshot fails.
// 3. The missing rows are removed. That comes last, since rows may point to them until step 1 has changed those.
//
// Nearly every snapshot ends there. But a record may need a unique value that a missing row still has, or point to a record of
// a later part. From the first such record on, step 1 only notes the keys, and the records wait for the passes of passes.ts.
import type { Statement } from '../../postgres/driver/driver.js';
import { EtlProblem } from '../../problems/problem.js';
import { ObjectRecords } from '../../records/forms.js';
import { receipt } from '../../store/receipt.js';
import { withStatements } from '../../store/tx-lookup.js';
import type { SnapshotInput } from '../../store/writer.js';
import type { TablePlan } from '../options.js';
import { Savepoints } from '../savepoints.js';
import { mayBeRecordError } from '../script/program.js';
import { checkNow } from '../script/steps.js';
import type { TableCounts } from '../statement/counts.js';
import { takeSnapshotLock } from '../statement/snapshot-lock.js';
import { TableWriter } from '../table-writer.js';
import { writeFirstPass } from './first-pass.js';
import { Keys, MISSING, NAMED } from './keys.js';
import { MissingRows } from './missing-rows.js';
import { writeInPasses } from './passes.js';
import { RecordWriter, type Writing } from './record-writer.js';
import { dbOfLoad } from './use-db.js';
import { WaitingRecords } from './waiting-records.js';

/** What became of the records of a snapshot, and of the rows that it did not name. */
export interface SnapshotCounts extends TableCounts {
  /** The number of rows that were removed, or marked by `softDelete`, because no record named them. */
  missing: number;
}

type Input = Omit<SnapshotInput, 'recordCount'>;

/** What a snapshot needs of its target's context. */
interface Context {
  readonly tx: unknown;
  readonly principal: string | undefined;
  readonly maxMissing?: number | undefined;
}

/** Unless the client says otherwise, a snapshot may remove one in this many of the principal's rows. */
const ROWS_FOR_EACH_MISSING = 5;

export class SnapshotWriter {
  private readonly writer: TableWriter;

  constructor(private readonly plan: TablePlan) {
    this.writer = new TableWriter({ ...plan, isSnapshot: true });
  }

  /** With `checksDeferred`, the table's deferred constraints are checked before the commit, to name the records at fault. */
  async write(input: Input, context: Context, checksDeferred: boolean): Promise<SnapshotCounts> {
    const { tx, principal } = context;
    if (principal === undefined) throw new EtlProblem('etl_idempotency_principal_required');
    const send = (...statements: Statement[]): Promise<unknown> => withStatements(tx, (run) => run(statements));
    // Reading the table keeps ALTER TABLE away until the commit, so its description stays true.
    await send(takeSnapshotLock(this.plan, principal, 'alone'), { text: `SELECT FROM ${this.plan.table} LIMIT 0` });
    const nothing = { records: new ObjectRecords([]), principal, onInvalid: 'refuse' } as const;
    // A check of no records reads the table's description. It also refuses a principal such as `007` for an integer column,
    // which would otherwise remove the rows of `7`.
    const known = await withStatements(tx, async (run, takesBinary) => {
      const { table } = await this.writer.checkRows(new Savepoints(run), nothing);
      return { table, principal, takesBinary, checksDeferred };
    });
    const deferred = checksDeferred ? known.table.deferredConstraints : [];
    const writeAll = (hasOtherParts: boolean): Promise<SnapshotCounts> =>
      this.writeAll(input, context, { ...known, hasOtherParts });
    if (deferred.length === 0) return writeAll(true);

    await send({ text: 'SAVEPOINT etl_snapshot' });
    const counts = await writeAll(true);
    try {
      await send(...checkNow(deferred));
      return counts;
    } catch (error) {
      if (!mayBeRecordError(error)) throw error;
      // The error names no record. So start again, and let each write check these constraints.
      await send({ text: 'ROLLBACK TO etl_snapshot' });
      return writeAll(false);
    }
  }

  private async writeAll(input: Input, context: Context, writing: Writing): Promise<SnapshotCounts> {
    const { batches } = input;
    const { tx, maxMissing } = context;
    const { table } = writing;
    const useDb = dbOfLoad(input, tx);
    const keys = new Keys(table);
    const checks = writing.hasOtherParts ? [] : checkNow(table.deferredConstraints);
    const missing = new MissingRows(useDb, table, keys, writing.principal, checks);
    const writer = new RecordWriter(this.writer, useDb, writing);
    await useDb((db) => db.run(keys.createLists));
    // The rows are counted before any is written. Otherwise a file with the wrong keys would raise its own limit.
    const rowsBefore = maxMissing === undefined ? await missing.countRowsAtStake() : 0;

    const { total, written } = await writeFirstPass(batches, writer, keys, useDb);
    await missing.find();
    if (missing.count > (maxMissing ?? (total > 0 ? Math.ceil(rowsBefore / ROWS_FOR_EACH_MISSING) : 0))) {
      throw new EtlProblem('etl_snapshot_too_many_missing', { extensions: { missing: missing.count } });
    }
    if (written < total) {
      const waiting = new WaitingRecords(written, total, await useDb((db) => keys.findRepeats(db, written)));
      await writeInPasses(batches, waiting, writer, missing);
    }
    await missing.remove();
    await missing.checkRemoval();
    // A target of the host's may write another snapshot in this transaction.
    await useDb((db) => db.run([{ text: `DROP TABLE ${NAMED}, ${MISSING}` }]));
    return receipt({ ...writer.counts, missing: missing.removed as number });
  }
}
