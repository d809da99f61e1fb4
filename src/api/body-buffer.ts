/** Collects a body in one buffer. Kept as they come, a million one-byte chunks would take hundreds of megabytes. */
export class BodyBuffer {
  size = 0;
  private buffer: Uint8Array = new Uint8Array();

  /** `expected` only caps the growth: memory is never taken on the word of a header alone. */
  constructor(private readonly expected: number) {}

  append(chunk: Uint8Array): void {
    const size = this.size + chunk.length;
    if (this.size === 0) {
      this.buffer = chunk;
    } else {
      if (size > this.buffer.length) this.grow(size);
      this.buffer.set(chunk, this.size);
    }
    this.size = size;
  }

  /** Gives the bytes, and keeps no hold on them. */
  take(): Uint8Array {
    const bytes = this.buffer.subarray(0, this.size);
    this.buffer = new Uint8Array();
    return bytes;
  }

  private grow(needed: number): void {
    const larger = Buffer.allocUnsafe(Math.min(4 * needed, needed <= this.expected ? this.expected : Infinity));
    larger.set(this.buffer.subarray(0, this.size));
    this.buffer = larger;
  }
}
