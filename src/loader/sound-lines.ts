import { faultInBatch } from '../client/load/check.js';
import { Byte } from '../json/byte.js';

const OPEN = Buffer.from('[');
const NEWLINE = Buffer.from('\n');

/**
 * Counts the lines of a text if each is one record that can be sent, and gives 0 if not. With commas in place of their
 * line breaks, such lines are a JSON array, so that one reading checks them all.
 */
export function countSoundLines(textParts: readonly Buffer[], maxRecordBytes: number): number {
  const batch = Buffer.concat([OPEN, ...textParts, NEWLINE]);
  const lengths: number[] = [];
  for (let start = OPEN.length; start < batch.length; ) {
    const end = batch.indexOf(Byte.Newline, start);
    if (end - start > maxRecordBytes) return 0;
    lengths.push(end - start);
    batch[end] = Byte.Comma;
    start = end + 1;
  }
  batch[batch.length - 1] = Byte.CloseArray;
  return faultInBatch(batch, lengths) ? 0 : lengths.length;
}
