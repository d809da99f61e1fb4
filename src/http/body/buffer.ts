import type { Arena } from '../../internal/arena.js';

/** After this many chunks, they are joined if they are small on average. */
const RUN_LENGTH = 256;
const SMALL_CHUNK_BYTES = 1_024;

/**
 * Memory is set aside for the declared length only once this share of it has come, so that a false `Content-Length`
 * costs little.
 */
const TRUSTED_SHARE = 1 / 8;
const LARGE_BODY_BYTES = 1_048_576;

/**
 * Collects a body. A large one is copied into place as it comes, since joining its chunks at the end would hold it twice.
 * Runs of small chunks are joined, since a million of one byte would take hundreds of megabytes.
 */
export class BodyBuffer {
  size = 0;
  private readonly chunks: Uint8Array[] = [];
  private run = { chunks: 0, bytes: 0 };
  private whole: Buffer | undefined;

  /** `declaredSize` need not be true: a host may pass on a body that it has decoded. */
  constructor(private readonly declaredSize: number) {}

  append(chunk: Uint8Array): void {
    const start = this.size;
    this.size += chunk.length;
    if (this.whole && this.size <= this.whole.length) {
      this.whole.set(chunk, start);
      return;
    }
    if (this.whole) this.chunks.push(this.whole.subarray(0, start));
    this.whole = undefined;
    this.chunks.push(chunk);
    if (
      this.size > LARGE_BODY_BYTES &&
      this.size < this.declaredSize &&
      this.size >= TRUSTED_SHARE * this.declaredSize
    ) {
      // `Buffer.concat` would fill the rest with zeros, and so take all of the memory at once.
      this.whole = this.moveChunks(Buffer.allocUnsafeSlow(this.declaredSize));
    } else this.joinSmallChunks(chunk);
  }

  private moveChunks(into: Buffer): Buffer {
    let at = 0;
    for (const chunk of this.chunks.splice(0)) {
      into.set(chunk, at);
      at += chunk.length;
    }
    return into;
  }

  private joinSmallChunks(chunk: Uint8Array): void {
    this.run.bytes += chunk.length;
    if (++this.run.chunks < RUN_LENGTH) return;
    if (this.run.bytes < RUN_LENGTH * SMALL_CHUNK_BYTES)
      this.chunks.push(Buffer.concat(this.chunks.splice(-RUN_LENGTH)));
    this.run = { chunks: 0, bytes: 0 };
  }

  toBytes(arena: Arena | undefined): Uint8Array {
    if (this.whole) return this.whole.subarray(0, this.size);
    if (this.chunks.length === 1) return this.chunks[0] as Uint8Array;
    return this.moveChunks(arena?.bytes(this.size) ?? Buffer.allocUnsafe(this.size));
  }

  clear(): void {
    this.chunks.length = 0;
    this.whole = undefined;
  }
}
