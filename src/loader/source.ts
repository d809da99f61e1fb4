import { hash, randomUUID } from 'node:crypto';
import { type FileHandle, open, unlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { LoadStop } from './errors.js';

const CHUNK_BYTES = 256 * 1024;

/** A file that is read more than once, and gives the same bytes each time or stops. */
export class Source {
  private readonly digests: string[] = [];

  private constructor(
    private readonly file: FileHandle,
    readonly size: number,
  ) {}

  /** Takes a path or a stream. What can be read only once is first copied to a temporary file. */
  static async open(input: string | AsyncIterable<Uint8Array>): Promise<Source> {
    if (typeof input !== 'string') return Source.spool(input);
    const file = await open(input);
    const stats = await file.stat();
    return stats.isFile() ? new Source(file, stats.size) : Source.spool(file.createReadStream());
  }

  private static async spool(stream: AsyncIterable<Uint8Array>): Promise<Source> {
    const path = join(tmpdir(), `etl-contract-${randomUUID()}`);
    const file = await open(path, 'wx+', 0o600);
    try {
      // Without a name, the copy goes away with the process, however that ends.
      await unlink(path);
      await writeFile(file, stream);
      return new Source(file, (await file.stat()).size);
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  /** Each chunk is valid until the next is asked for. */
  async *chunks(): AsyncGenerator<Uint8Array> {
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    for (let number = 0, offset = 0; ; number++) {
      const { bytesRead } = await this.file.read(buffer, 0, CHUNK_BYTES, offset);
      const chunk = buffer.subarray(0, bytesRead);
      const digest = hash('sha256', chunk, 'base64');
      this.digests[number] ??= digest;
      if (this.digests[number] !== digest) {
        throw new LoadStop('The file changed after it was checked. Run again when nothing is writing to it.');
      }
      if (bytesRead === 0) return;
      offset += bytesRead;
      yield chunk;
    }
  }

  close(): Promise<void> {
    return this.file.close();
  }
}
