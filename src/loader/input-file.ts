import { hash } from 'node:crypto';
import { type FileHandle, open, writeFile } from 'node:fs/promises';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { BadFile } from './bad-file.js';
import { openTemporaryFile } from './temporary-file.js';

const CHUNK_BYTES = 256 * 1024;
const GZIP_MAGIC = Buffer.from([0x1f, 0x8b]);

/**
 * The file to load, which is read more than once. The first pass keeps a hash of each chunk, and a later pass throws
 * at a chunk that has changed, so that nothing unchecked is sent.
 */
export class InputFile {
  /** How many bytes the current pass has read. In a gzip file these are the compressed bytes. */
  offset = 0;
  private readonly digests: string[] = [];

  private constructor(
    private readonly file: FileHandle,
    readonly size: number,
  ) {}

  /** Takes a path or a stream. What can be read only once is first copied to a temporary file. */
  static async open(input: string | AsyncIterable<Uint8Array>): Promise<InputFile> {
    if (typeof input !== 'string') return InputFile.copyOf(input);
    const file = await open(input);
    const stats = await file.stat();
    return stats.isFile() ? new InputFile(file, stats.size) : InputFile.copyOf(file.createReadStream());
  }

  private static async copyOf(stream: AsyncIterable<Uint8Array>): Promise<InputFile> {
    const file = await openTemporaryFile();
    try {
      await writeFile(file, stream);
      return new InputFile(file, (await file.stat()).size);
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  /** Starts a pass over the content of the file, which is unpacked if it is gzip. */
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
    // zlib silently ignores some bytes after the end of its data.
    if (gunzip.bytesWritten < this.size) throw new BadFile('The file goes on after the end of its gzip data.');
  }

  private async *savedChunks(): AsyncGenerator<Buffer> {
    let offset = 0;
    let reading = this.readChunk(offset);
    for (let number = 0; ; number++) {
      const chunk = await reading;
      const digest = hash('sha256', chunk, 'base64');
      this.digests[number] ??= digest;
      if (this.digests[number] !== digest) {
        throw new BadFile('The file changed after it was checked. Run again when nothing is writing to it.');
      }
      if (chunk.length === 0) return;
      offset += chunk.length;
      this.offset = offset;
      // The next chunk is read while this one is in use. If that fails, the next round throws the error.
      reading = this.readChunk(offset);
      reading.catch(() => {});
      yield chunk;
    }
  }

  private async readChunk(offset: number): Promise<Buffer> {
    const { buffer, bytesRead } = await this.file.read(Buffer.allocUnsafe(CHUNK_BYTES), 0, CHUNK_BYTES, offset);
    return buffer.subarray(0, bytesRead);
  }

  close(): Promise<void> {
    return this.file.close();
  }
}
