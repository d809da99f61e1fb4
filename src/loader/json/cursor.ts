import { Byte } from '../../json/byte.js';

export const isSpace = (byte: number | undefined): boolean =>
  byte === Byte.Space || byte === Byte.Newline || byte === Byte.Tab || byte === Byte.Return;

/** The cursor throws this when it runs off its bytes before the file has ended. The splitter then waits for more. */
export const NEEDS_MORE = new Error('More of the file is needed');

/** Walks over a part of a file. It follows strings and brackets, and leaves all other syntax to a parser. */
export class Cursor {
  at = 0;
  /** How many brackets are open. */
  depth = 0;
  /** Whether the last walk ended inside a string. */
  inString = false;
  /** `walk` sets this to false at white space outside strings, and at an escape that may be needless (`\u` or `\/`). */
  isCompact = true;

  constructor(
    readonly bytes: Buffer,
    public line: number,
    private readonly isEndOfFile: boolean,
  ) {}

  /** Returns `undefined` at the end of the file. */
  peek(ahead = 0): number | undefined {
    const byte = this.bytes[this.at + ahead];
    if (byte === undefined && !this.isEndOfFile) throw NEEDS_MORE;
    return byte;
  }

  /** Moves to the next byte that is not white space, and returns it. */
  skipSpace(): number | undefined {
    for (; isSpace(this.peek()); this.at++) if (this.bytes[this.at] === Byte.Newline) this.line++;
    return this.peek();
  }

  /** Moves to the next byte that is a line break or no white space, and returns it. */
  skipSpaceInLine(): number | undefined {
    while (this.peek() !== Byte.Newline && isSpace(this.peek())) this.at++;
    return this.peek();
  }

  /** Moves to the end of the line, and returns the first byte on the way that is not white space. */
  skipLine(): number | undefined {
    const first = this.skipSpaceInLine();
    if (first === Byte.Newline) return undefined;
    const end = this.bytes.indexOf(Byte.Newline, this.at);
    if (end < 0 && !this.isEndOfFile) throw NEEDS_MORE;
    this.at = end < 0 ? this.bytes.length : end;
    return first;
  }

  /** Moves to the end of the value, or of its line if that comes first. */
  walk(): void {
    const { bytes } = this;
    const { length } = bytes;
    let { at, depth } = this;
    let inString = false;
    for (; at < length; at++) {
      let byte = bytes[at] as number;
      if (byte === Byte.Quote) {
        while (++at < length) {
          byte = bytes[at] as number;
          if (byte === Byte.Quote || byte === Byte.Newline) break;
          if (byte !== Byte.Backslash || bytes[at + 1] === Byte.Newline) continue;
          byte = bytes[++at] as number;
          if (byte === Byte.LetterU || byte === Byte.Slash) this.isCompact = false;
        }
        inString = at >= length || byte !== Byte.Quote;
        if (inString) break;
      } else if (byte <= Byte.Space) {
        if (byte === Byte.Newline) break;
        this.isCompact = false;
      } else if (byte === Byte.OpenObject || byte === Byte.OpenArray) {
        depth++;
      } else if (byte === Byte.CloseObject || byte === Byte.CloseArray) {
        // At depth 0 the value is a number, a string or a word, and this bracket closes the array around it.
        if (depth === 0) break;
        if (--depth > 0) continue;
        at++;
        break;
      } else if (byte === Byte.Comma && depth === 0) {
        break;
      }
    }
    if (at >= length && !this.isEndOfFile) throw NEEDS_MORE;
    this.at = Math.min(at, length);
    this.depth = depth;
    this.inString = inString;
  }
}
