// Writes the records of a snapshot that depend on other records or on missing rows. Each pass reads the load again, writes the
// waiting records that the table now takes, and leaves the others waiting. The missing rows go before the first pass at which
// nothing points to them any more. Records with the same key keep their order.
import { isRefusal, splitPointer } from '../../ingest/target/pointers.js';
import { UsageError } from '../../internal/usage-error.js';
import { EtlProblem, type InputError, MAX_INPUT_ERRORS } from '../../problems/problem.js';
import type { LoadBatch } from '../../store/writer.js';
import { mayBeRecordError } from '../script/program.js';
import { countingWrite } from '../statement/insert.js';
import { canShareInsert, shapeOf } from '../statement/shape.js';
import { Source } from '../statement/source.js';
import { countsOf } from '../write/counts.js';
import { type MissingRows, REMOVED } from './missing-rows.js';
import { orderFaultsOf, type RecordWriter } from './record-writer.js';
import { type IndexedRecords, MAX_BATCH_RECORDS, type WaitingRecords } from './waiting-records.js';

/** Where each of n records takes a unique value from the next, n passes would take n² steps. */
const MAX_PASSES = 100;

/** Writes all the waiting records, or refuses those that the table never takes. Only a snapshot has `missing`. */
export async function writeInPasses(
  parts: AsyncIterable<LoadBatch>,
  waiting: WaitingRecords,
  writer: RecordWriter,
  missing?: MissingRows,
): Promise<void> {
  for (let pass = 1; waiting.count > 0; pass++) {
    await missing?.remove().catch((error) => isRefusal(error) || Promise.reject(error));
    const waitedBefore = waiting.count;
    const errors: InputError[] = [];
    let cause: unknown;
    let onlyBatch: IndexedRecords | undefined;
    for await (const batch of waiting.read(parts)) {
      if (batch.indexes.length === waitedBefore) onlyBatch = batch;
      let ready = waiting.choose(batch, () => true);
      while (ready.indexes.length > 0) {
        try {
          await writer.write(writer.judge(ready, 'skip'));
          waiting.noteWritten(ready);
          break;
        } catch (error) {
          const faults = orderFaultsOf(error);
          errors.push(...faults.slice(0, Math.max(MAX_INPUT_ERRORS + 1 - errors.length, 0)));
          cause ??= (error as Error).cause;
          const refused = new Set(faults.map(indexOf));
          ready = waiting.choose(ready, (index) => !refused.has(index));
        }
      }
    }
    if (waiting.count === waitedBefore && errors.length === 0) {
      throw new UsageError('tableTarget: the batches of a snapshot must be the same each time they are read');
    }
    if (waiting.count === 0 || (waiting.count < waitedBefore && pass < MAX_PASSES)) continue;
    // No further pass will help. What is left may still go in together with the removal.
    if (missing && missing.removed === undefined) {
      await missing.refusePointingRows((index) => waiting.has(index), MAX_BATCH_RECORDS);
      const firsts = onlyBatch && pass < MAX_PASSES && waiting.choose(onlyBatch, (at) => !waiting.isBehindAnother(at));
      if (firsts && (await writeWithRemoval(firsts, writer, missing))) {
        waiting.noteWritten(firsts);
        continue;
      }
    }
    throw new EtlProblem('etl_invalid_record', { errors: errors.sort((a, b) => indexOf(a) - indexOf(b)), cause });
  }
}

const indexOf = ({ pointer }: InputError): number => splitPointer(pointer)?.[0] as number;

/**
 * When a source gives a row a new key, the new row needs the old one's unique values, and the rows that point to the old one
 * need the new one. No order of statements allows that. One statement does, since it checks its foreign keys at its end.
 */
async function writeWithRemoval(batch: IndexedRecords, writer: RecordWriter, missing: MissingRows): Promise<boolean> {
  const rows = await writer.check(batch);
  const positions = rows.goodPositions();
  if (!canShareInsert(rows, positions)) return false;
  const source = new Source(rows.table, shapeOf(rows, positions));
  const counts = `json_build_array(inserted, updated, deleted, (SELECT count(*) FROM ${REMOVED}))::text AS counts`;
  const write = countingWrite(source, counts, { name: REMOVED, query: missing.removal });
  try {
    const [reply] = await missing.run(write, source.bind(rows, positions));
    const [inserted, updated, deleted, removed] = JSON.parse(reply?.[0] as string);
    writer.add(countsOf(rows.table.plan, rows.count, { inserted, updated, deleted }));
    missing.removed = removed;
    return true;
  } catch (error) {
    if (mayBeRecordError(error)) return false;
    throw error;
  }
}
