const BLOCK_LENGTH = 4096;
const MAX_SHARED_LENGTH = BLOCK_LENGTH / 8;

const newBlock = (): ArrayBuffer => new ArrayBuffer(BLOCK_LENGTH * Int32Array.BYTES_PER_ELEMENT);

let block = newBlock();
let usedLength = 0;

/**
 * Gives a new array of zeros. Getting memory for a short one takes longer than all that is done with it, so short ones are
 * cut from a larger block, as Node.js does for Buffers. No part of a block is given out twice.
 */
export function newIntArray(length: number): Int32Array {
  if (length > MAX_SHARED_LENGTH) return new Int32Array(length);
  if (usedLength + length > BLOCK_LENGTH) {
    block = newBlock();
    usedLength = 0;
  }
  const array = new Int32Array(block, usedLength * Int32Array.BYTES_PER_ELEMENT, length);
  usedLength += length;
  return array;
}
