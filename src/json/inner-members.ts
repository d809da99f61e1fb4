// The reader notes only the top-level members of each element. This goes into the few objects and arrays whose inner values
// are wanted too, and notes those in the same way. The reader has checked the text, so nothing here checks the grammar.
import type { ArrayText } from './array-text.js';
import { Byte } from './byte.js';
import { Kind } from './kind.js';
import { Names } from './names.js';
import { Tokens } from './tokens.js';

export class InnerMembers {
  /** A copy of the text, which also knows the members that `forEach` has given. */
  readonly text: ArrayText;
  private readonly tokens: Tokens;
  private readonly names: Names;

  constructor(text: ArrayText) {
    this.text = text.copyForAdding();
    this.tokens = new Tokens(text.source);
    this.names = new Names(this.tokens);
  }

  /** Visits the members of the object, or the items of the array, that is the value of `outer`. An item's name is its index. */
  forEach(outer: number, visit: (name: string, member: number) => void): void {
    const { text, tokens } = this;
    const isArray = text.kindOf(outer) === Kind.Array;
    const end = text.endOf(outer) - 1;
    for (let at = tokens.skipSpace(text.startOf(outer) + 1), index = 0; at < end; index++) {
      const name = isArray ? undefined : this.names.read(at);
      if (name) at = this.afterMark(at + name.length);
      const valueEnd = this.skipValue(at);
      visit(name?.text ?? String(index), text.addMember(at, valueEnd, tokens.found));
      at = this.afterMark(valueEnd);
    }
  }

  /** Skips the colon, comma or closing bracket that comes next, with the white space around it. */
  private afterMark(at: number): number {
    return this.tokens.skipSpace(this.tokens.skipSpace(at) + 1);
  }

  /** Gives the offset after the value, and leaves its kind and flags in `tokens.found`. */
  private skipValue(start: number): number {
    const { tokens } = this;
    const first = tokens.bytes[start] as number;
    if (first === Byte.Quote) return tokens.readString(start);
    if (first <= Byte.Nine) return tokens.readNumber(start);
    if (first === Byte.LetterN) return tokens.readNull(start);
    if (first === Byte.LetterT) return tokens.readWord(start, 'true', Kind.True);
    if (first === Byte.LetterF) return tokens.readWord(start, 'false', Kind.False);
    let at = start + 1;
    for (let depth = 1; depth > 0; ) {
      const byte = tokens.bytes[at];
      if (byte === Byte.OpenObject || byte === Byte.OpenArray) depth++;
      else if (byte === Byte.CloseObject || byte === Byte.CloseArray) depth--;
      at = byte === Byte.Quote ? tokens.readString(at) : at + 1;
    }
    tokens.found = first === Byte.OpenObject ? Kind.Object : Kind.Array;
    return at;
  }
}
