// The records of a snapshot that are not written yet. A record is known by its index in the load. The records themselves stay
// in the store, and this holds only a byte for each.
import { type Records, TextRecords } from '../../records/forms.js';
import type { LoadBatch } from '../../store/writer.js';

/** Waiting records are written together up to these limits, so that records of different parts can point to each other. */
export const MAX_BATCH_RECORDS = 20_000;
const MAX_BATCH_BYTES = 8 * 1_048_576;

/** Some records of a load, with the index of each. */
export interface IndexedRecords {
  readonly records: Records;
  readonly indexes: readonly number[];
}

export class WaitingRecords {
  count: number;
  private readonly flags: Uint8Array;

  /** At first, all the records from the index `first` on wait. `previous` leads from a record to the one before it with the same key. */
  constructor(
    first: number,
    total: number,
    private readonly previous: ReadonlyMap<number, number>,
  ) {
    this.count = total - first;
    this.flags = new Uint8Array(total).fill(1, first);
  }

  has(index: number | undefined): boolean {
    return this.flags[index ?? -1] === 1;
  }

  noteWritten({ indexes }: IndexedRecords): void {
    for (const index of indexes) this.flags[index] = 0;
    this.count -= indexes.length;
  }

  /** Whether an earlier record with the same key waits too. */
  isBehindAnother(index: number): boolean {
    return this.has(this.previous.get(index));
  }

  /** Keeps the records that are `wanted`, except for those that would overtake a waiting record with the same key. */
  choose({ records, indexes }: IndexedRecords, wanted: (index: number) => boolean): IndexedRecords {
    const chosen = new Set<number | undefined>();
    const positions: number[] = [];
    for (const [position, index] of indexes.entries()) {
      if (!wanted(index) || (this.isBehindAnother(index) && !chosen.has(this.previous.get(index)))) continue;
      chosen.add(index);
      positions.push(position);
    }
    return {
      records: positions.length === records.count ? records : records.select(positions),
      indexes: positions.map((position) => indexes[position] as number),
    };
  }

  /** Reads the load again, and gives the waiting records in as few batches as the limits allow. */
  async *read(parts: AsyncIterable<LoadBatch>): AsyncGenerator<IndexedRecords> {
    let [texts, indexes, size]: [string[], number[], number] = [[], [], 0];
    const gathered = (): IndexedRecords => ({
      records: TextRecords.stored(`[${texts}]`, { count: indexes.length }),
      indexes,
    });
    for await (const { records, offset } of parts) {
      const positions = Array.from({ length: records.count }, (_, at) => at).filter((at) => this.has(offset + at));
      if (positions.length === 0) continue;
      const { json, bytes } = records.select(positions);
      const isFull = indexes.length + positions.length > MAX_BATCH_RECORDS || size + bytes.length > MAX_BATCH_BYTES;
      if (isFull && indexes.length > 0) {
        yield gathered();
        [texts, indexes, size] = [[], [], 0];
      }
      texts.push(json.trim().slice(1, -1));
      for (const position of positions) indexes.push(offset + position);
      size += bytes.length;
    }
    if (indexes.length > 0) yield gathered();
  }
}
