import { closeSync, fstatSync, ftruncateSync, openSync, writeFileSync } from 'node:fs';
import type { Piece } from './splitter.js';

/** The file of refused records. What it held before stays until a run has something to put in its place. */
export class RejectsFile {
  private readonly descriptor: number;
  private lines: string[] = [];
  private holdsEarlierRun: boolean;

  /** `input` is what `stat` says of the file to be loaded. */
  constructor(path: string, input: { readonly dev: number; readonly ino: number }) {
    this.descriptor = openSync(path, 'a');
    const stats = fstatSync(this.descriptor);
    this.holdsEarlierRun = stats.isFile();
    if (stats.isFile() && stats.dev === input.dev && stats.ino === input.ino) {
      this.close();
      throw new TypeError('--rejects names the file that is being loaded, and would overwrite it');
    }
  }

  add({ bytes }: Piece): void {
    // Latin-1 keeps every byte as it is, also of a record that is not UTF-8.
    const lines = bytes.toString('latin1').split('\n');
    this.lines.push(`${lines.length === 1 ? lines[0] : lines.map((line) => line.trim()).join(' ')}\n`);
  }

  flush(): void {
    if (this.holdsEarlierRun) ftruncateSync(this.descriptor);
    this.holdsEarlierRun = false;
    writeFileSync(this.descriptor, this.lines.join(''), 'latin1');
    this.lines = [];
  }

  close(): void {
    closeSync(this.descriptor);
  }
}
