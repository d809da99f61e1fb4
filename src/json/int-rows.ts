import type { Arena } from '../internal/arena.js';

export const ROW_WIDTH = 4;

/** So many rows tell well enough how many the whole text will need. */
const SAMPLE_ROWS = 256;

const NO_CELLS = new Int32Array(0);

/** Small tables are cut from a shared block, as Node's small buffers are, since memory of their own is slow to get. */
const BLOCK_CELLS = 4096;
const MAX_SHARED_CELLS = BLOCK_CELLS / 8;
let block: ArrayBuffer | undefined;
let usedCells = 0;

function newCells(count: number): Int32Array {
  if (count > MAX_SHARED_CELLS) return new Int32Array(count);
  if (!block || usedCells + count > BLOCK_CELLS) {
    block = new ArrayBuffer(BLOCK_CELLS * Int32Array.BYTES_PER_ELEMENT);
    usedCells = 0;
  }
  const cells = new Int32Array(block, usedCells * Int32Array.BYTES_PER_ELEMENT, count);
  usedCells += count;
  return cells;
}

/** A growing table of rows of four integers. A typed array costs the garbage collector nothing to keep. */
export class IntRows {
  cells: Int32Array = NO_CELLS;
  count = 0;

  /** `textLength` is the length of the text that the rows describe. */
  constructor(
    private readonly textLength: number,
    private readonly arena?: Arena,
  ) {}

  /** Adds a row for the part of the text from `start` to `end`. */
  add(start: number, end: number, third: number, fourth: number): void {
    const at = this.count++ * ROW_WIDTH;
    if (at === this.cells.length) this.grow(end);
    const { cells } = this;
    cells[at] = start;
    cells[at + 1] = end;
    cells[at + 2] = third;
    cells[at + 3] = fourth;
  }

  /**
   * Makes room for the rest of the text, expecting it to be like the part that has been read. Each array that is thrown away
   * brings the next garbage collection nearer, so the table grows in as few steps as it can.
   */
  private grow(readLength: number): void {
    const expected = Math.ceil((1.125 * this.count * this.textLength) / readLength);
    const rows = Math.min(
      Math.max(expected, Math.ceil(1.5 * this.count)),
      this.count < SAMPLE_ROWS ? SAMPLE_ROWS : 256 * this.count,
    );
    const cells = this.arena?.ints(rows * ROW_WIDTH) ?? newCells(rows * ROW_WIDTH);
    if (this.cells.length > 0) cells.set(this.cells);
    this.cells = cells;
  }
}
