// A batch needs buffers of about three times its size. V8 counts each new buffer toward its next full garbage collection, and
// in a busy server those would come several times a second. So a request cuts its buffers from a few blocks, and leaves
// these to later requests. It must do that only once nothing can read its buffers any more.

const MIN_BLOCK_BYTES = 16_384;
/** A buffer that would need a larger block than this is an ordinary one. */
const MAX_BLOCK_BYTES = 2 * 1_048_576;
const MAX_SPARE_BYTES = 32 * 1_048_576;
const ALIGNMENT = 8;

/** The blocks that no request is using, by their size, which is a power of two. */
const spareBlocks = new Map<number, ArrayBufferLike[]>();
let spareBytes = 0;

function takeBlock(size: number): ArrayBufferLike {
  const spare = spareBlocks.get(size)?.pop();
  if (spare) spareBytes -= size;
  return spare ?? Buffer.allocUnsafeSlow(size).buffer;
}

function leaveBlock(block: ArrayBufferLike): void {
  const size = block.byteLength;
  if (spareBytes + size > MAX_SPARE_BYTES) return;
  spareBytes += size;
  if (!spareBlocks.get(size)?.push(block)) spareBlocks.set(size, [block]);
}

/** Gives the buffers of one request. Like those of `Buffer.allocUnsafe`, they start with whatever was in them before. */
export class Arena {
  private blocks: ArrayBufferLike[] = [];
  /** The latest block, from which buffers are cut. */
  private block!: ArrayBufferLike;
  private size = 0;
  private used = 0;

  bytes(length: number): Buffer {
    const start = this.reserve(length);
    return start < 0 ? Buffer.allocUnsafe(length) : Buffer.from(this.block, start, length);
  }

  ints(length: number): Int32Array {
    const start = this.reserve(length * Int32Array.BYTES_PER_ELEMENT);
    return start < 0 ? new Int32Array(length) : new Int32Array(this.block, start, length);
  }

  /** Lets later requests overwrite all the buffers. Without this call, they are left to the garbage collector. */
  recycle(): void {
    for (const block of this.blocks) leaveBlock(block);
    this.forget();
  }

  /** Keeps the buffers that were given so far from being recycled. */
  forget(): void {
    this.blocks = [];
    this.size = this.used = 0;
  }

  /** Gives the place of so many bytes in `block`, or -1 if there is no room for them. */
  private reserve(length: number): number {
    if (this.used + length >= this.size) {
      let size = Math.max(2 * this.size, MIN_BLOCK_BYTES);
      while (size < length) size *= 2;
      if (size > MAX_BLOCK_BYTES) return -1;
      this.block = takeBlock(size);
      this.blocks.push(this.block);
      this.size = size;
      this.used = 0;
    }
    const start = this.used;
    this.used += Math.ceil(length / ALIGNMENT) * ALIGNMENT;
    return start;
  }
}
