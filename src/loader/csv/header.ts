// Reads the top of a CSV file: the lines to skip, Excel's `sep=` line, and the header, which shows the delimiter.
import { isUtf8 } from 'node:buffer';
import { BadFile, NOT_UTF8 } from '../bad-file.js';
import type { CsvOptions } from './options.js';
import { cellEndsOf, Rows } from './rows.js';

const DELIMITERS = ',;\t|';

export interface Column {
  /** It is empty for a column without a name, as a spreadsheet saves beside its data. Such a column must be empty. */
  readonly name: string;
  readonly isJson: boolean;
}

export interface Header {
  readonly line: number;
  readonly columns: readonly Column[];
  readonly cellEnds: Uint8Array;
  /** The file up to the end of the header. */
  readonly heading: Buffer;
  /** The line after the header. */
  readonly nextLine: number;
}

export const titleAdvice = (line: number): string =>
  `If line ${line} is a title, give the number of lines above the header with --skip-lines`;

/** Whether a line starts a JSON object, or an array of objects. */
export const startsJson = (line: Buffer): boolean => /^\s*(\[\s*)?\{\s*("|$)|^\s*\[\s*$/.test(line.toString());

/** `bytes` is the start of the file. This returns `undefined` if it does not hold a whole header. */
export function readHeader(bytes: Buffer, isEndOfFile: boolean, options: CsvOptions): Header | undefined {
  const { at, line, separator } = skipToHeader(bytes, options.skipLines ?? 0);
  const rowWith = (delimiters: string): Rows | undefined => {
    const rows = new Rows(bytes, cellEndsOf(delimiters), isEndOfFile, line, at);
    return rows.next() ? rows : undefined;
  };
  const given = options.delimiter ?? separator;
  const first = rowWith(given ?? DELIMITERS);
  if (!first) return undefined;
  const text = bytes.subarray(at, first.end);
  checkIsText(text, line);

  const delimiters = given ?? delimitersOf(text.toString(), line);
  const row = rowWith(delimiters);
  if (!row) return undefined;
  if (row.fault) throw new BadFile(`line ${line}: ${row.fault}, or give --delimiter. ${titleAdvice(line)}.`);
  const names = Array.from({ length: row.cellCount }, (_, cell) => row.cellText(cell).trim());
  return {
    line,
    columns: columnsOf(names, options.jsonColumns ?? [], line),
    cellEnds: cellEndsOf(delimiters),
    heading: bytes.subarray(0, row.end),
    nextLine: row.nextLine,
  };
}

/** Passes a byte order mark, the lines to skip, empty rows, and a line that names the delimiter. */
function skipToHeader(bytes: Buffer, skipLines: number): { at: number; line: number; separator: string | undefined } {
  // In Latin-1, a place in the text is the same as in the bytes.
  const text = bytes.toString('latin1');
  let at = text.startsWith('\xef\xbb\xbf') ? 3 : 0;
  let line = 1;
  let separator: string | undefined;
  for (const [whole, content = ''] of text.slice(at).matchAll(/(?!$)([^\r\n]*)(?:\r\n?|\n|$)/g)) {
    const named = /^"?sep=([\t !#-~])"?[,;\t| ]*$/i.exec(content)?.[1];
    if (line > skipLines && !named && /[^,;\t| ]/.test(content)) break;
    separator ??= named;
    at += whole.length;
    line++;
  }
  return { at, line, separator };
}

function checkIsText(header: Buffer, line: number): void {
  if (header.includes(0)) {
    throw new BadFile(`line ${line}: this is neither JSON nor CSV. Save a workbook as CSV, and unpack an archive.`);
  }
  if (!isUtf8(header)) throw new BadFile(`line ${line}: the header ${NOT_UTF8}.`);
  if (startsJson(header)) {
    throw new BadFile(`line ${line}: this is JSON, but an option for CSV was given, such as --json-columns.`);
  }
}

/**
 * Returns the delimiter that the header has most often outside quotes. A line without any delimiter may be a title, so for
 * that it returns all four. The rows below a title then have too many cells, and the user is told of --skip-lines.
 */
function delimitersOf(header: string, line: number): string {
  const bare = header.replace(/"[^"]*"/g, '');
  const counts = [...DELIMITERS].map((delimiter) => bare.split(delimiter).length - 1);
  const most = Math.max(...counts);
  const found = [...DELIMITERS].filter((_, at) => counts[at] === most);
  if (most === 0 || found.length === 1) return found.join('');
  const choice = found.map((delimiter) => JSON.stringify(delimiter)).join(' or ');
  throw new BadFile(`line ${line}: the delimiter may be ${choice}. Name it with --delimiter. ${titleAdvice(line)}.`);
}

function columnsOf(names: readonly string[], jsonColumns: readonly string[], line: number): Column[] {
  const refusal = (reason: string): BadFile => new BadFile(`line ${line}: ${reason}. ${titleAdvice(line)}.`);
  const seen = new Set<string>();
  for (const name of names.filter(Boolean)) {
    if (seen.has(name)) throw refusal(`the header has "${name}" twice. Give each column a name of its own`);
    seen.add(name);
  }
  if (seen.size === 0) throw refusal('the header has no names');
  const unknown = jsonColumns.find((name) => !seen.has(name));
  if (unknown !== undefined) throw refusal(`the header has no "${unknown}", which --json-columns names`);
  return names.map((name) => ({ name, isJson: jsonColumns.includes(name) }));
}
