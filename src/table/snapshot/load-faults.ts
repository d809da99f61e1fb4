// A plain load of several parts leaves the deferred constraints within its table to the commit, whose error names no record.
// To find the records at fault, the load is written again in the passes of a snapshot, and each write checks those constraints.
import type { SnapshotInput } from '../../store/writer.js';
import type { TableWriter } from '../table-writer.js';
import { writeInPasses } from './passes.js';
import { RecordWriter } from './record-writer.js';
import { dbOfLoad } from './use-db.js';
import { WaitingRecords } from './waiting-records.js';

/** Refuses the records that the table never takes. It does not keep the order of records, so its writes must not commit. */
export async function findLoadFaults(
  writer: TableWriter,
  load: SnapshotInput,
  tx: unknown,
  principal: string,
): Promise<void> {
  const useDb = dbOfLoad(load, tx);
  const table = await useDb((db) => writer.tables.read(db, principal));
  const writing = { table, principal, takesBinary: false, checksDeferred: true, hasOtherParts: false };
  const waiting = new WaitingRecords(0, load.recordCount, new Map());
  await writeInPasses(load.batches, waiting, new RecordWriter(writer, useDb, writing));
}
