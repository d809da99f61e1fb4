import { constants, type Stats, writeFileSync } from 'node:fs';
import { type FileHandle, open, writeFile } from 'node:fs/promises';
import type { Piece } from './splitter.js';
import { openTemporaryFile } from './temporary-file.js';

/**
 * The file of refused records. What it held before stays until a run has reached the end. Runs that overlap write the
 * same bytes to the same places, which is why none appends.
 */
export class RejectsFile {
  private lines: string[] = [];

  private constructor(
    private readonly file: FileHandle,
    /** Set where `file` is a temporary one. */
    private readonly finalPath?: string,
  ) {}

  /** `input` is what `stat` says of the file to be loaded. */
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

  add({ bytes }: Piece): void {
    // Latin-1 keeps every byte as it is, also of a record that is not UTF-8.
    const lines = bytes.toString('latin1').split('\n');
    this.lines.push(`${lines.length === 1 ? lines[0] : lines.map((line) => line.trim()).join(' ')}\n`);
  }

  flush(): void {
    writeFileSync(this.file.fd, this.lines.join(''), 'latin1');
    this.lines = [];
  }

  async finish(): Promise<void> {
    this.flush();
    if (this.finalPath) await writeFile(this.finalPath, this.file.createReadStream({ start: 0 }));
  }

  close(): Promise<void> {
    return this.file.close();
  }
}
