import { readJsonArray, withoutBom } from '../json/parse.js';
import { EtlProblem, type InputError } from '../problems/problem.js';
import { LoadStop, type Position, stopAt } from './errors.js';
import type { Source } from './source.js';
import { Splitter } from './splitter.js';

export interface FileRecord extends Position {
  /**
   * The same for any layout of the file and any escaping of its strings, with numbers as they were written.
   * Stored batches are recognised by this text, so it must never change.
   */
  readonly text: string;
  readonly bytes: number;
}

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Gives the records of each chunk, with the number of bytes read so far. */
export async function* readRecords(
  source: Source,
  maxBatchBytes: number,
): AsyncGenerator<{ records: FileRecord[]; offset: number }> {
  let records: FileRecord[] = [];
  let offset = 0;
  const splitter = new Splitter(maxBatchBytes - '[]'.length, (bytes, position) => {
    const text = withPlainEscapes(decode(bytes, position));
    records.push({ text, bytes: Buffer.byteLength(text), index: position.index, line: position.line });
  });

  for await (const chunk of source.chunks()) {
    if (offset === 0 && looksLikeUtf16(chunk)) {
      throw new LoadStop('The file is not UTF-8; it looks like UTF-16. Save it as UTF-8.');
    }
    splitter.write(offset === 0 ? withoutBom(chunk) : chunk);
    offset += chunk.length;
    yield { records, offset };
    records = [];
  }
  splitter.end();
}

const looksLikeUtf16 = ([first, second]: Uint8Array): boolean =>
  first === 0xff || first === 0xfe || (first === 0) !== (second === 0);

function decode(bytes: Uint8Array, position: Position): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw stopAt(position, 'the record is not UTF-8. Save the file as UTF-8.');
  }
}

/** A surrogate pair, or any one escape. */
const ESCAPE = /\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\./g;

/** Programs that save JSON differ in whether they escape `é` and `/`. */
function withPlainEscapes(text: string): string {
  if (!text.includes('\\') || !isJson(text)) return text;
  return text.replace(ESCAPE, (escapes) => {
    const isOptional = escapes.length > 2 || escapes === '\\/';
    return isOptional ? JSON.stringify(JSON.parse(`"${escapes}"`)).slice(1, -1) : escapes;
  });
}

/** Unescaping could make bad syntax good, as with an escaped digit outside a string. */
function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Stops at what no server accepts, whatever its schema and id rules. */
export function checkRecord(record: FileRecord): void {
  let fault: InputError | undefined;
  try {
    [fault] = readJsonArray(Buffer.from(`[${record.text}]`)).unstorable;
  } catch (error) {
    if (!(error instanceof EtlProblem)) throw error;
    // The parser's position is in the text without white space, and would mislead.
    const syntax = (error.cause as Error | undefined)?.message.replace(
      /( in JSON)? at position.*| is not valid JSON$/,
      '',
    );
    throw stopAt(record, `the record is not valid JSON (${syntax ?? describeFault(error.errors[0] as InputError)}).`);
  }
  if (fault) throw stopAt(record, `the record cannot be stored (${describeFault(fault)}).`);
}

/** Words a fault of a batch that has one record. */
export function describeFault({ pointer, rule }: InputError): string {
  const inRecord = pointer.replace(/^\/\d+/, '');
  const hint =
    rule === 'invalid_id' ? " (an id is a non-blank string, unless the server's recordId says otherwise)" : '';
  return (inRecord ? `${rule} at ${inRecord}` : rule) + hint;
}
