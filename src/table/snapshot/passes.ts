// Writes the records of a snapshot that depend on other records or on missing rows. Each pass reads the load again, writes the
// waiting records that the table now takes, and leaves the others waiting. The missing rows go before the first pass at which
// nothing points to them any more. Records with the same key keep their order.
//
// Every second pass goes backwards. So a sorted chain of records, each of which waits for the next, takes two passes and not one
// for each record.
import { isRefusal, splitPointer } from '../../ingest/target/pointers.js';
import { UsageError } from '../../internal/usage-error.js';
import { EtlProblem, type InputError, MAX_INPUT_ERRORS } from '../../problems/problem.js';
import type { LoadBatch } from '../../store/writer.js';
import { mayBeRecordError } from '../script/program.js';
import { countsOf } from '../statement/counts.js';
import { countingWrite } from '../statement/insert.js';
import { canShareInsert, shapeOf } from '../statement/shape.js';
import { Source } from '../statement/source.js';
import { backwards } from './backwards.js';
import { COUNT_REMOVED, type MissingRows } from './missing-rows.js';
import { orderFaultsOf, type RecordWriter } from './record-writer.js';
import { type IndexedRecords, MAX_BATCH_RECORDS, type WaitingRecords } from './waiting-records.js';

/**
 * A pass is slow if it writes less than 1% of the waiting records, as it does for a long chain in no order. Going on to the end
 * would take n² steps for n records.
 */
const MAX_SLOW_PASSES = 20;

/** Writes all the waiting records, or refuses those that the table never takes. Only a snapshot has `missing`. */
export async function writeInPasses(
  parts: AsyncIterable<LoadBatch>,
  waiting: WaitingRecords,
  writer: RecordWriter,
  missing?: MissingRows,
): Promise<void> {
  let slowPasses = 0;
  async function run(batches: AsyncIterable<IndexedRecords>): Promise<Pass> {
    await missing?.remove().catch((error) => isRefusal(error) || Promise.reject(error));
    const waitedBefore = waiting.count;
    const pass = await writePass(batches, waiting, writer);
    if (waitedBefore - waiting.count < waitedBefore / 100) slowPasses++;
    return pass;
  }

  while (waiting.count > 0) {
    const waitedBefore = waiting.count;
    const { errors, cause, onlyBatch } = await run(waiting.read(parts));
    if (waiting.count === 0) return;
    const isStuck = waiting.count === waitedBefore;
    if (!isStuck && slowPasses < MAX_SLOW_PASSES) {
      await run(backwards(waiting.read(parts), writer.useDb));
      continue;
    }
    if (isStuck && errors.length === 0) {
      throw new UsageError('tableTarget: the batches of a snapshot must be the same each time they are read');
    }
    // No further pass will help. What is left may still go in together with the removal.
    if (missing && missing.removed === undefined) {
      await missing.refusePointingRows((index) => waiting.has(index), MAX_BATCH_RECORDS);
      const firsts = onlyBatch && isStuck && waiting.choose(onlyBatch, (at) => !waiting.isBehindAnother(at));
      if (firsts && (await writeWithRemoval(firsts, writer, missing))) {
        waiting.noteWritten(firsts);
        continue;
      }
    }
    throw new EtlProblem('etl_invalid_record', { errors: errors.sort((a, b) => indexOf(a) - indexOf(b)), cause });
  }
}

interface Pass {
  /** The errors of the first records that still wait, and the cause of the very first. */
  readonly errors: InputError[];
  cause?: unknown;
  /** Set if all the waiting records were in one batch. */
  onlyBatch?: IndexedRecords;
}

/** Writes those records of each batch that the table now takes. */
async function writePass(
  batches: AsyncIterable<IndexedRecords>,
  waiting: WaitingRecords,
  writer: RecordWriter,
): Promise<Pass> {
  const waitedBefore = waiting.count;
  const pass: Pass = { errors: [] };
  for await (const batch of batches) {
    if (batch.indexes.length === waitedBefore) pass.onlyBatch = batch;
    let ready = waiting.choose(batch, () => true);
    while (ready.indexes.length > 0) {
      try {
        await writer.write(writer.judge(ready, 'skip'));
        waiting.noteWritten(ready);
        break;
      } catch (error) {
        const faults = orderFaultsOf(error);
        pass.errors.push(...faults.slice(0, Math.max(MAX_INPUT_ERRORS + 1 - pass.errors.length, 0)));
        pass.cause ??= (error as Error).cause;
        const refused = new Set(faults.map(indexOf));
        ready = waiting.choose(ready, (index) => !refused.has(index));
      }
    }
  }
  return pass;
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
  const counts = `json_build_array(inserted, updated, deleted, ${COUNT_REMOVED})::text AS counts`;
  const write = countingWrite(source, counts, missing.removal);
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
