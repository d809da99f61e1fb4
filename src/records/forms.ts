// The two forms of a checked batch. Records that go on as they were sent stay text. Those that a Standard Schema or a
// transform has made stay objects. Each form makes the other only when it is asked for.
import { isAscii, transcode } from 'node:buffer';
import { hastenScavenge } from '../internal/hasten-scavenge.js';
import { ArrayText } from '../json/array-text.js';
import { readArray } from '../json/reader.js';
import { stringify } from '../json/stringify.js';
import { decodable, decode } from '../json/utf8.js';
import { restoreTypes, type TypeNotes } from './type-notes.js';
import { copyRecord, type OutputObject } from './values.js';

export type Records = TextRecords | ObjectRecords;

/**
 * The quickest ways to `json` and to the objects each make a copy of the text. Above this size they are not taken, and the
 * objects are built from `json`, so that the process does not hold the text more than twice.
 */
const LARGE_BYTES = 4 * 1_048_576;

/** The strings of a longer text bring on scavenges by themselves, and more would only cost time. */
const MAX_HASTENED_BYTES = 262_144;

/** For a text with even one accent, `transcode` is four times as fast as V8's own decoder. */
function textOf(bytes: Uint8Array): string {
  if (bytes.length > LARGE_BYTES || isAscii(bytes)) return decode(decodable(bytes));
  const utf16 = transcode(bytes, 'utf8', 'utf16le');
  if (utf16.length <= MAX_HASTENED_BYTES) hastenScavenge(utf16.length);
  return utf16.toString('utf16le');
}

/** What both forms offer. */
interface Form {
  readonly count: number;
  /** The records as a JSON array. Where they were sent so, each number stands as it was written. */
  readonly json: string;
  /** The same JSON as UTF-8. */
  readonly bytes: Uint8Array;
  /** Gives only the records at these positions. */
  select(positions: readonly number[]): Records;
  /** Gives new objects each time, since a target may change the ones that it gets. */
  takeObjects(): OutputObject[];
}

export class TextRecords implements Form {
  readonly form = 'text';
  private decoded: string | undefined;
  /** The objects that were made for checking the batch. The first call of the target can have them. */
  private unused: OutputObject[] | undefined;
  /** These objects are only ever copied. A target may be called again for each record that it refuses, and copying is quicker than parsing. */
  private originals: readonly OutputObject[] | undefined;
  private wasTaken = false;

  private constructor(
    readonly count: number,
    /** A stored payload starts as a string. It is encoded, and then read, only when something asks for that. */
    private content: ArrayText | Uint8Array | string,
    private readonly typeNotes?: TypeNotes,
  ) {}

  /** `objects` are the same records, where they have been made already. */
  static of(text: ArrayText, objects?: OutputObject[]): TextRecords {
    const records = new TextRecords(text.count, text);
    records.unused = objects;
    return records;
  }

  /** Takes the payload of a job, which was checked when it was submitted. With a `count`, it is read only on demand. */
  static stored(
    json: string,
    { count, typeNotes }: { count?: number; typeNotes?: TypeNotes | undefined },
  ): TextRecords {
    const text = count === undefined ? readArray(Buffer.from(json)).text : undefined;
    const records = new TextRecords(text?.count ?? (count as number), text ?? json, typeNotes);
    records.decoded = json;
    return records;
  }

  get text(): ArrayText {
    if (!(this.content instanceof ArrayText)) this.content = readArray(this.bytes).text;
    return this.content;
  }

  get bytes(): Uint8Array {
    if (typeof this.content === 'string') this.content = Buffer.from(this.content);
    return this.content instanceof ArrayText ? this.content.bytes : this.content;
  }

  get json(): string {
    this.decoded ??= textOf(this.bytes);
    return this.decoded;
  }

  select(positions: readonly number[]): TextRecords {
    const { typeNotes } = this;
    const pick = <T>(all: readonly T[]): T[] => positions.map((position) => all[position] as T);
    const selected = new TextRecords(positions.length, this.text.select(positions), typeNotes && pick(typeNotes));
    if (this.wasTaken) this.originals ??= this.parse();
    selected.originals = this.originals && pick(this.originals);
    selected.unused = this.unused && pick(this.unused);
    return selected;
  }

  takeObjects(): OutputObject[] {
    const objects = this.unused ?? this.originals?.map(copyRecord) ?? this.parse();
    this.unused = undefined;
    this.wasTaken = true;
    return objects;
  }

  private parse(): OutputObject[] {
    const { text } = this;
    const objects = text.toValues(text.source.length > LARGE_BYTES ? this.json : this.decoded) as OutputObject[];
    if (this.typeNotes) restoreTypes(objects, this.typeNotes);
    return objects;
  }
}

export class ObjectRecords implements Form {
  readonly form = 'objects';
  readonly count: number;
  private printed: string | undefined;
  private encoded: Uint8Array | undefined;

  /** `objects` have passed `OutputRules`, and must not be changed. Without exact numbers they print faster. */
  constructor(
    readonly objects: readonly OutputObject[],
    private readonly mayHaveExactNumbers = true,
  ) {
    this.count = objects.length;
  }

  get json(): string {
    this.printed ??= this.mayHaveExactNumbers ? stringify(this.objects) : JSON.stringify(this.objects);
    return this.printed;
  }

  get bytes(): Uint8Array {
    this.encoded ??= Buffer.from(this.json);
    return this.encoded;
  }

  select(positions: readonly number[]): ObjectRecords {
    const objects = positions.map((position) => this.objects[position] as OutputObject);
    return new ObjectRecords(objects, this.mayHaveExactNumbers);
  }

  takeObjects(): OutputObject[] {
    return this.objects.map(copyRecord);
  }
}
