import { hash } from 'node:crypto';
import { type FileHandle, open, writeFile } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { BadFile } from './errors.js';
import { openTemporaryFile } from './temporary-file.js';

const CHUNK_BYTES = 256 * 1024;
const GZIP_MAGIC = Buffer.from([0x1f, 0x8b]);

/** A file that is read more than once, and gives the same bytes each time or stops. */
export class Source {
  /** How much of the file, as it is saved, the present pass has read. */
  offset = 0;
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
    const file = await openTemporaryFile();
    try {
      await writeFile(file, stream);
      return new Source(file, (await file.stat()).size);
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  /** The content of the file, unpacked if it is gzip. */
  async *chunks(): AsyncGenerator<Buffer> {
    const { buffer: start } = await this.file.read(Buffer.alloc(GZIP_MAGIC.length), 0, GZIP_MAGIC.length, 0);
    if (!start.equals(GZIP_MAGIC)) return yield* this.savedChunks();

    const gunzip = createGunzip({ chunkSize: CHUNK_BYTES });
    try {
      yield* pipeline(Readable.from(this.savedChunks(), { objectMode: false }), gunzip, () => {});
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      throw code?.startsWith('Z_') ? new BadFile(`The gzip data is damaged or cut short (${message}).`) : error;
    }
    // zlib ends without a word at some of what can follow its data.
    if (gunzip.bytesWritten < this.size) throw new BadFile('The file goes on after the end of its gzip data.');
  }

  private async *savedChunks(): AsyncGenerator<Buffer> {
    this.offset = 0;
    let reading = this.readChunk();
    for (let number = 0; ; number++) {
      const chunk = await reading;
      const digest = hash('sha256', chunk, 'base64');
      this.digests[number] ??= digest;
      if (this.digests[number] !== digest) {
        throw new BadFile('The file changed after it was checked. Run again when nothing is writing to it.');
      }
      if (chunk.length === 0) return;
      this.offset += chunk.length;
      // The next chunk is read while the caller works on this one. If that fails, the next round throws the error.
      reading = this.readChunk();
      reading.catch(() => {});
      yield chunk;
    }
  }

  private async readChunk(): Promise<Buffer> {
    const { buffer, bytesRead } = await this.file.read(Buffer.allocUnsafe(CHUNK_BYTES), 0, CHUNK_BYTES, this.offset);
    return buffer.subarray(0, bytesRead);
  }

  close(): Promise<void> {
    return this.file.close();
  }
}
