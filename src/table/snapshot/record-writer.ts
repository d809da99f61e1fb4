// Gives the records of one snapshot to the table writer, adds up its counts, and makes its refusals point into the whole load.
import { isRefusal, pointIntoRequest } from '../../ingest/target/pointers.js';
import type { InputError } from '../../problems/problem.js';
import type { OnInvalid } from '../../records/types.js';
import type { Table } from '../catalog/table.js';
import { Rows } from '../rows/rows.js';
import type { Savepoints } from '../savepoints.js';
import { countsOf, type TableCounts } from '../statement/counts.js';
import type { TableWriter } from '../table-writer.js';
import type { UseDb } from './use-db.js';
import type { IndexedRecords } from './waiting-records.js';

/** The rules that a record may break only because of when it comes. */
const ORDER_RULES = ['constraint_unique', 'constraint_exclusion', 'constraint_foreign_key'];

/** Gives the errors of a refusal that a later try may avoid. If `error` has none, or is no refusal, this throws it. */
export function orderFaultsOf(error: unknown): InputError[] {
  const faults = isRefusal(error) ? error.errors.filter(({ rule }) => ORDER_RULES.includes(rule)) : [];
  if (faults.length === 0) throw error;
  return faults;
}

/** What all the writes of a snapshot have in common. The members mean what they mean to `TableWriter`. */
export interface Writing {
  readonly table: Table;
  readonly principal: string;
  readonly takesBinary: boolean;
  readonly checksDeferred: boolean;
  readonly hasOtherParts: boolean;
}

export interface JudgedRecords extends IndexedRecords {
  readonly rows: Rows;
}

export class RecordWriter {
  readonly counts: TableCounts;

  constructor(
    private readonly writer: TableWriter,
    readonly useDb: UseDb,
    private readonly writing: Writing,
  ) {
    this.counts = countsOf(writing.table.plan, 0);
  }

  /** Judges the records as far as that needs no database. Under `skip`, the refusal of their write names every bad one. */
  judge(batch: IndexedRecords, onInvalid: OnInvalid = 'refuse'): JudgedRecords {
    const { table, principal, hasOtherParts, takesBinary } = this.writing;
    const input = { records: batch.records, principal, hasOtherParts, onInvalid };
    return { ...batch, rows: new Rows(table, input, takesBinary) };
  }

  /** Writes all the records, or throws and has written none. */
  async write({ rows, indexes }: JudgedRecords): Promise<Rows> {
    const { takesBinary, checksDeferred } = this.writing;
    const written = await this.use(indexes, (db) =>
      this.writer.writeRows(db, rows.input, takesBinary, checksDeferred, rows),
    );
    this.add(written.counts);
    return written.rows;
  }

  /** Refuses the values that their columns cannot take, and writes nothing. */
  check({ records, indexes }: IndexedRecords): Promise<Rows> {
    const input = { records, principal: this.writing.principal, onInvalid: 'refuse' } as const;
    return this.use(indexes, (db) => this.writer.checkRows(db, input));
  }

  add(counts: TableCounts): void {
    for (const name of Object.keys(counts) as 'inserted'[]) this.counts[name] += counts[name];
  }

  private use<T>(indexes: readonly number[], call: (db: Savepoints) => Promise<T>): Promise<T> {
    return this.useDb(call).catch((error) =>
      Promise.reject(isRefusal(error) ? pointIntoRequest(error, indexes) : error),
    );
  }
}
