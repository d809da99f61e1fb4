import { firstFaultInBatch } from '../../client/load/entries.js';
import { Byte } from '../../json/byte.js';

/** Checks many lines of JSON Lines at once. With commas in place of the line breaks they are one JSON array. */
export class ValidLines {
  /** This buffer is reused, since a new one for each chunk takes longer than the copying itself. */
  private scratch = Buffer.alloc(0);

  /** Returns the number of lines in the two parts of a text if each line is one valid record, and otherwise 0. */
  count(start: Buffer, rest: Buffer, maxRecordBytes: number): number {
    const size = start.length + rest.length + '[]'.length;
    if (this.scratch.length < size) this.scratch = Buffer.allocUnsafe(2 * size);
    const batch = this.scratch.subarray(0, size);
    batch[0] = Byte.OpenArray;
    batch.set(start, 1);
    batch.set(rest, 1 + start.length);
    batch[size - 1] = Byte.Newline;

    const lengths: number[] = [];
    for (let lineStart = 1; lineStart < size; ) {
      const lineEnd = batch.indexOf(Byte.Newline, lineStart);
      if (lineEnd - lineStart > maxRecordBytes) return 0;
      lengths.push(lineEnd - lineStart);
      batch[lineEnd] = Byte.Comma;
      lineStart = lineEnd + 1;
    }
    batch[size - 1] = Byte.CloseArray;
    return firstFaultInBatch(batch, lengths) ? 0 : lengths.length;
  }
}
