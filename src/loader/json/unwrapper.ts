// Finds the array of records inside an object, for `--records`.
//
// It follows strings and brackets, and turns everything outside that array into spaces, except for line breaks. What
// is left is a file with one JSON array, whose records are on the same lines as before.
import { Byte } from '../../json/byte.js';
import { BadFile } from '../bad-file.js';
import { isSpace } from './cursor.js';

const MAX_NAME_BYTES = 1024;
/** Members are looked for down to this depth. */
const MAX_DEPTH = 8;

export class Unwrapper {
  /** The path of the first array that starts with an object. It is most likely the one that is meant. */
  suggestion: string | undefined;
  private depth = 0;
  private inString = false;
  private isEscaped = false;
  /** The last byte outside strings that is not white space. */
  private previous = 0;
  /** The start of the last string outside the array of records, with its escapes. */
  private text: number[] = [];
  /** For each open bracket, the name of the member that is being read. An array has none. */
  private readonly names: (string | undefined)[] = [];
  /** While the array of records is open, this is the depth around it. Otherwise it is 0. */
  private arrayDepth = 0;
  private hasFound = false;

  /** `path` is the name of a member, or several names joined by dots. */
  constructor(private readonly path?: string) {}

  /** Changes the chunk in place. */
  unwrap(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at] as number;
      const wasInArray = this.arrayDepth > 0;
      if (this.inString) this.readInString(byte);
      else if (!isSpace(byte)) this.readOutsideString(byte);
      if (!wasInArray && this.arrayDepth === 0 && byte !== Byte.Newline) chunk[at] = Byte.Space;
    }
  }

  /** Call this at the end of the file. */
  finish(): void {
    if (this.depth > 0) throw new BadFile('The file ends before the "}" of the object around its records.');
    if (this.hasFound) return;
    const advice = this.suggestion ? `Try --records ${this.suggestion}` : 'Check --records, or leave it out';
    throw new BadFile(`The file is not an object with an array named ${this.path}. ${advice}.`);
  }

  private readInString(byte: number): void {
    this.inString = byte !== Byte.Quote || this.isEscaped;
    this.isEscaped = byte === Byte.Backslash && !this.isEscaped;
    if (this.inString && this.arrayDepth === 0 && this.text.length < MAX_NAME_BYTES) this.text.push(byte);
  }

  private readOutsideString(byte: number): void {
    if (this.depth === 0 && this.previous === Byte.CloseObject) {
      throw new BadFile('--records is for a file that is one object, but this one goes on after its first.');
    }
    if (byte === Byte.Quote) this.inString = true;
    if (this.arrayDepth === 0 && this.depth <= MAX_DEPTH) this.readWrapper(byte);
    if (byte === Byte.OpenObject || byte === Byte.OpenArray) this.depth++;
    if ((byte === Byte.CloseObject || byte === Byte.CloseArray) && --this.depth === this.arrayDepth)
      this.arrayDepth = 0;
    this.previous = byte;
  }

  private readWrapper(byte: number): void {
    const { depth, names } = this;
    if (byte === Byte.Quote) this.text = [];
    if (byte === Byte.Colon) names[depth - 1] = nameOf(this.text);
    if (byte === Byte.OpenObject && this.previous === Byte.OpenArray) this.suggestion ??= this.pathAt(depth - 1);
    if (byte === Byte.OpenObject || byte === Byte.OpenArray) names[depth] = undefined;
    if (byte === Byte.OpenArray && this.path && this.pathAt(depth) === this.path) {
      this.arrayDepth = depth;
      this.hasFound = true;
    }
  }

  /** Returns the path of the value at this depth, unless there is an array around it. */
  private pathAt(depth: number): string | undefined {
    const names = this.names.slice(0, depth);
    return depth > 0 && !names.includes(undefined) ? names.join('.') : undefined;
  }
}

function nameOf(text: number[]): string | undefined {
  try {
    return JSON.parse(`"${Buffer.from(text)}"`);
  } catch {
    return undefined;
  }
}

/** If this text is an object with an array of objects in it, this returns the path of that array. */
export function suggestRecords(text: Buffer): string | undefined {
  const unwrapper = new Unwrapper();
  try {
    unwrapper.unwrap(Buffer.from(text));
  } catch (error) {
    if (!(error instanceof BadFile)) throw error;
  }
  return unwrapper.suggestion;
}
