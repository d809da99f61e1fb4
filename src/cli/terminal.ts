export enum ExitCode {
  Ok = 0,
  Failed = 1,
  Misuse = 2,
  /** A load ran to its end, and rejected some records. */
  Rejected = 3,
}

interface Output {
  write(text: string): unknown;
  readonly isTTY?: boolean;
}

/** The parts of Node's `process` that the commands use. */
export interface ProcessLike {
  readonly stdin: AsyncIterable<Uint8Array> & { readonly fd?: number };
  readonly stdout: Output;
  readonly stderr: Output;
  readonly env: Readonly<Record<string, string | undefined>>;
}

/** The input and output of one run of a command. */
export class Terminal {
  exitCode = ExitCode.Ok;

  constructor(readonly process: ProcessLike) {}

  print(lines: readonly string[]): void {
    this.process.stdout.write(`${lines.map(printable).join('\n')}\n`);
  }

  printJson(value: unknown): void {
    this.process.stdout.write(`${JSON.stringify(value, null, 2)}\n`);
  }

  /** Writes a line to standard error, in place of the status line. */
  warn(line: string): void {
    this.showStatus('');
    this.process.stderr.write(`${printable(line)}\n`);
  }

  /** Replaces the last line of standard error if that is a terminal. A log file gets nothing. */
  showStatus(text: string): void {
    if (this.process.stderr.isTTY) this.process.stderr.write(`\r\x1b[K${text}`);
  }
}

/** Escapes the characters with which a file or a server could move the cursor, forge a line or hide text. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}
