import { constants, type Stats, writeFileSync } from 'node:fs';
import { type FileHandle, open, writeFile } from 'node:fs/promises';
import type { RawRecord } from './splitter.js';
import { openTemporaryFile } from './temporary-file.js';

/**
 * The file that `--rejects` names. If it holds records already, this run writes to a temporary file, and replaces them
 * only when it has reached the end. Every run writes from the start and none appends, so runs that overlap write the
 * same bytes to the same places.
 */
export class RejectsFile {
  /** This is written before the first record, so a file without rejects stays empty. */
  heading: Buffer = Buffer.alloc(0);
  private hasRecords = false;
  private parts: Buffer[] = [];

  private constructor(
    private readonly file: FileHandle,
    /** If `file` is a temporary one, `finish` copies it to this path. */
    private readonly finalPath?: string,
  ) {}

  /** `input` describes the file to be loaded, which this one must not overwrite. */
  static async open(path: string, input: Stats | undefined): Promise<RejectsFile> {
    const file = await open(path, constants.O_WRONLY | constants.O_CREAT);
    const stats = await file.stat();
    if (!stats.isFile() || stats.size === 0) return new RejectsFile(file);
    await file.close();
    if (stats.dev === input?.dev && stats.ino === input.ino) {
      throw new TypeError('--rejects names the file that is being loaded, and would overwrite it');
    }
    return new RejectsFile(await openTemporaryFile(), path);
  }

  add({ bytes, row }: RawRecord): void {
    if (!this.hasRecords) this.parts.push(this.heading);
    this.hasRecords = true;
    this.parts.push(row ?? onOneLine(bytes));
  }

  flush(): void {
    writeFileSync(this.file.fd, Buffer.concat(this.parts));
    this.parts = [];
  }

  async finish(): Promise<void> {
    this.flush();
    if (this.finalPath) await writeFile(this.finalPath, this.file.createReadStream({ start: 0 }));
  }

  close(): Promise<void> {
    return this.file.close();
  }
}

function onOneLine(json: Buffer): Buffer {
  // Latin-1 keeps every byte as it is, also of a record that is not UTF-8.
  const lines = json.toString('latin1').split('\n');
  return Buffer.from(`${lines.length === 1 ? lines[0] : lines.map((line) => line.trim()).join(' ')}\n`, 'latin1');
}
