import { closeSync, copyFileSync, fstatSync, openSync, rmSync, writeFileSync } from 'node:fs';
import type { Piece } from './splitter.js';

/** The file of refused records. What it held before stays until a run has reached the end. */
export class RejectsFile {
  private readonly descriptor: number;
  private readonly partialPath: string | undefined;
  private lines: string[] = [];

  /** `input` is what `stat` says of the file to be loaded. */
  constructor(
    private readonly path: string,
    input: { readonly dev: number; readonly ino: number },
  ) {
    this.descriptor = openSync(path, 'a');
    const stats = fstatSync(this.descriptor);
    if (!stats.isFile() || stats.size === 0) return;
    closeSync(this.descriptor);
    if (stats.dev === input.dev && stats.ino === input.ino) {
      throw new TypeError('--rejects names the file that is being loaded, and would overwrite it');
    }
    this.partialPath = `${path}.partial`;
    this.descriptor = openSync(this.partialPath, 'w', stats.mode);
  }

  add({ bytes }: Piece): void {
    // Latin-1 keeps every byte as it is, also of a record that is not UTF-8.
    const lines = bytes.toString('latin1').split('\n');
    this.lines.push(`${lines.length === 1 ? lines[0] : lines.map((line) => line.trim()).join(' ')}\n`);
  }

  flush(): void {
    writeFileSync(this.descriptor, this.lines.join(''), 'latin1');
    this.lines = [];
  }

  finish(): void {
    this.flush();
    if (this.partialPath) copyFileSync(this.partialPath, this.path);
  }

  close(): void {
    closeSync(this.descriptor);
    if (this.partialPath) rmSync(this.partialPath, { force: true });
  }
}
