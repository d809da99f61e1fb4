// The records of a file, in whichever format it is. The first bytes decide between JSON and CSV, and not the file's
// name, so that a renamed or piped file is read in the same way.
import { Byte } from '../json/byte.js';
import type { CsvOptions } from './csv/options.js';
import { CsvSplitter } from './csv/splitter.js';
import { BYTE_ORDER_MARK, decode, hasByteOrderMark } from './decode.js';
import type { InputFile } from './input-file.js';
import { JsonSplitter } from './json/splitter.js';
import { Unwrapper } from './json/unwrapper.js';
import type { RawRecord, Splitter } from './splitter.js';

export interface FormatOptions extends CsvOptions {
  /** The member that holds the array of records, in a JSON file that is one object. */
  readonly records?: string | undefined;
}

const SAMPLE_BYTES = 64 * 1024;
const LEADING_SPACE = /^(?:[ \t\r\n]|\xef\xbb\xbf)+/;
/** `jq` prints `null` for what is missing, and RFC 7464 puts the record separator before each record. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: the record separator is one
const JSON_START = /^(?:[[{\x1e]|null(?:[\0-\x1f]|$))/;

export class RecordFile {
  private constructor(
    readonly input: InputFile,
    private readonly options: FormatOptions,
    readonly format: 'csv' | 'json' | 'json with CR',
  ) {}

  /** An option that is for one format alone also decides the format. */
  static async open(input: InputFile, options: FormatOptions): Promise<RecordFile> {
    const { delimiter, skipLines, nullText, jsonColumns, records, encoding } = options;
    if ((delimiter ?? skipLines ?? nullText ?? jsonColumns) !== undefined) return RecordFile.csv(input, options);
    let sample = '';
    for await (const chunk of decode(input.chunks(), encoding)) {
      sample = (sample + chunk.toString('latin1')).replace(LEADING_SPACE, '').slice(0, SAMPLE_BYTES);
      if (sample.length === SAMPLE_BYTES) break;
    }
    if (records === undefined && sample && !JSON_START.test(sample)) return RecordFile.csv(input, options);
    return new RecordFile(input, options, /\r./.test(sample) && !sample.includes('\n') ? 'json with CR' : 'json');
  }

  static csv(input: InputFile, options: CsvOptions): RecordFile {
    return new RecordFile(input, options, 'csv');
  }

  newSplitter(): Splitter {
    return this.format === 'csv' ? new CsvSplitter(this.options) : new JsonSplitter();
  }

  /** Starts a pass over the text that a splitter takes. */
  async *chunks(): AsyncGenerator<Buffer, undefined> {
    const { records, encoding } = this.options;
    const unwrapper = records === undefined ? undefined : new Unwrapper(records);
    for await (const chunk of decode(this.input.chunks(), encoding)) {
      if (this.format === 'json with CR') replaceReturns(chunk);
      unwrapper?.unwrap(chunk);
      yield chunk;
    }
    unwrapper?.finish();
  }

  /** Starts a pass over the records, and gives those of one chunk at a time. */
  async *records(): AsyncGenerator<RawRecord[], undefined> {
    const splitter = this.newSplitter();
    for await (const chunk of this.chunks()) yield splitter.split(chunk);
    yield splitter.split();
  }

  /** Reads the file again, to find the records with these indexes. */
  async recordsAt(indexes: Iterable<number>): Promise<Map<number, RawRecord>> {
    const wanted = new Set(indexes);
    const found = new Map<number, RawRecord>();
    let index = 0;
    for await (const records of this.records()) {
      for (const record of records) if (wanted.has(index++)) found.set(index - 1, record);
      if (found.size === wanted.size) break;
    }
    return found;
  }

  /** What a file of rejects starts with. It is always UTF-8, and where the options say otherwise, a mark says so. */
  headingOf({ heading = Buffer.alloc(0) }: Splitter): Buffer {
    return this.options.encoding && !hasByteOrderMark(heading) ? Buffer.concat([BYTE_ORDER_MARK, heading]) : heading;
  }
}

function replaceReturns(chunk: Buffer): void {
  for (let at = chunk.indexOf(Byte.Return); at >= 0; at = chunk.indexOf(Byte.Return, at)) chunk[at] = Byte.Newline;
}
