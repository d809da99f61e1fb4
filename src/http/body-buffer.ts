const RUN_LENGTH = 256;
const SMALL_CHUNK_BYTES = 1_024;

/** Collects a body. Runs of small chunks are joined, since a million of one byte would take hundreds of megabytes. */
export class BodyBuffer {
  size = 0;
  private readonly chunks: Uint8Array[] = [];
  private run = { chunks: 0, bytes: 0 };

  append(chunk: Uint8Array): void {
    this.chunks.push(chunk);
    this.size += chunk.length;
    this.run.bytes += chunk.length;
    if (++this.run.chunks < RUN_LENGTH) return;
    if (this.run.bytes < RUN_LENGTH * SMALL_CHUNK_BYTES)
      this.chunks.push(Buffer.concat(this.chunks.splice(-RUN_LENGTH)));
    this.run = { chunks: 0, bytes: 0 };
  }

  toBytes(): Uint8Array {
    return this.chunks.length === 1 ? (this.chunks[0] as Uint8Array) : Buffer.concat(this.chunks, this.size);
  }

  clear(): void {
    this.chunks.length = 0;
  }
}
