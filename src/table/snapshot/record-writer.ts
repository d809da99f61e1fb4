// Gives the records of one snapshot to the table writer, adds up its counts, and makes its refusals point into the whole load.
import { isRefusal, pointIntoRequest } from '../../ingest/target/pointers.js';
import type { InputError } from '../../problems/problem.js';
import type { OnInvalid } from '../../records/types.js';
import type { Rows } from '../rows/rows.js';
import type { TableWriter } from '../table-writer.js';
import { countsOf, type TableCounts } from '../write/counts.js';
import type { UseDb } from './missing-rows.js';
import type { IndexedRecords } from './waiting-records.js';

/** The rules that a record may break only because of when it comes. */
const ORDER_RULES = ['constraint_unique', 'constraint_exclusion', 'constraint_foreign_key'];

/** Gives the errors of a refusal that a later try may avoid. It throws the refusal if there are none, and any other error. */
export function orderFaultsOf(error: unknown): InputError[] {
  const faults = isRefusal(error) ? error.errors.filter(({ rule }) => ORDER_RULES.includes(rule)) : [];
  if (faults.length === 0) throw error;
  return faults;
}

/** How the records are written. The members mean what they mean to `TableWriter.write`. */
export interface Writing {
  readonly principal: string;
  readonly checksDeferred: boolean;
  readonly hasOtherParts: boolean;
}

export class RecordWriter {
  readonly counts: TableCounts;

  constructor(
    private readonly writer: TableWriter,
    private readonly useDb: UseDb,
    private readonly writing: Writing,
  ) {
    this.counts = countsOf(writer.tables.plan, 0);
  }

  /** Writes all the records, or throws and has written none. Under `skip`, a refusal names every bad record. */
  async write({ records, indexes }: IndexedRecords, onInvalid: OnInvalid = 'refuse'): Promise<Rows> {
    const { checksDeferred, ...common } = this.writing;
    const input = { ...common, records, onInvalid };
    const written = this.useDb((db, takesBinary) => this.writer.writeRows(db, input, takesBinary, checksDeferred));
    const { counts, rows } = await pointingTo(indexes, written);
    this.add(counts);
    return rows;
  }

  /** Judges the records, and writes nothing. */
  check({ records, indexes }: IndexedRecords): Promise<Rows> {
    const input = { records, principal: this.writing.principal, onInvalid: 'refuse' } as const;
    return pointingTo(
      indexes,
      this.useDb((db) => this.writer.checkRows(db, input)),
    );
  }

  add(counts: TableCounts): void {
    for (const name of Object.keys(counts) as 'inserted'[]) this.counts[name] += counts[name];
  }
}

function pointingTo<T>(indexes: readonly number[], outcome: Promise<T>): Promise<T> {
  return outcome.catch((error) => Promise.reject(isRefusal(error) ? pointIntoRequest(error, indexes) : error));
}
