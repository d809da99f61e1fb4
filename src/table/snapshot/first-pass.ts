// The first pass over a snapshot's parts, and mostly the only one. It writes each part and notes its keys. Once a part has a
// record that must wait, it only notes the keys of that part and of all later ones.
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { LoadBatch } from '../../store/writer.js';
import type { Keys } from './keys.js';
import { type JudgedRecords, orderFaultsOf, type RecordWriter } from './record-writer.js';
import type { UseDb } from './use-db.js';

/** Gives the number of all records, and how many of them, from the start, it has written. */
export async function writeFirstPass(
  parts: AsyncIterable<LoadBatch>,
  writer: RecordWriter,
  keys: Keys,
  useDb: UseDb,
): Promise<{ total: number; written: number }> {
  let [total, written] = [0, 0];
  /** Gives `undefined` if a record of the part must wait. Any other refusal ends the snapshot. */
  const tryToWrite = (part: JudgedRecords) => writer.write(part).catch((error) => void orderFaultsOf(error));
  async function store(part: JudgedRecords): Promise<void> {
    const rows = written === total ? await tryToWrite(part) : undefined;
    const note = keys.note(rows ?? (await writer.check(part)), total);
    await useDb((db) => db.send([note]));
    total += part.records.count;
    if (rows) written = total;
  }

  let previous: JudgedRecords | undefined;
  for await (const { records, offset } of parts) {
    if (records.count === 0) continue;
    // This part is judged while PostgreSQL writes the one before. The yield lets that statement be sent first.
    const indexes = Array.from({ length: records.count }, (_, at) => offset + at);
    const judged = yieldToEventLoop().then(() => writer.judge({ records, indexes }));
    [previous] = await Promise.all([judged, previous && store(previous)]);
  }
  if (previous) await store(previous);
  return { total, written };
}
