// PostgreSQL reads numbers and times several times faster in its binary format than as text. So a column whose values all
// have a number from the quick path (plain.ts) is sent as one binary array.
import type { Arena } from '../../internal/arena.js';

export interface BinaryType {
  /** The type's `oid` in `pg_type`. */
  readonly oid: number;
  /** The bytes of one value. */
  readonly size: 2 | 4 | 8;
  /** Whether a value is a double. Otherwise it is an integer. */
  readonly isFloat: boolean;
}

const HEADER_BYTES = 20;

/** Writes an array in PostgreSQL's binary format, one element after another. */
export class BinaryArray {
  private readonly view: DataView;
  private length = HEADER_BYTES;

  constructor(
    private readonly type: BinaryType,
    count: number,
    arena: Arena | undefined,
  ) {
    const size = HEADER_BYTES + count * (4 + type.size);
    const bytes = arena?.bytes(size) ?? Buffer.allocUnsafe(size);
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    // The header says that the array has one dimension and may have NULLs. Then come the type of the elements, their
    // number, and the subscript of the first.
    const header = [1, 1, type.oid, count, 1];
    for (let at = 0; at < header.length; at++) this.view.setInt32(4 * at, header[at] as number);
  }

  addNull(): void {
    this.view.setInt32(this.length, -1);
    this.length += 4;
  }

  add(number: number): void {
    const { view } = this;
    const { size, isFloat } = this.type;
    const at = this.length + 4;
    view.setInt32(this.length, size);
    if (isFloat) view.setFloat64(at, number);
    else if (size === 2) view.setInt16(at, number);
    else if (size === 4) view.setInt32(at, number);
    else {
      view.setInt32(at, Math.floor(number / 2 ** 32));
      view.setUint32(at + 4, number >>> 0);
    }
    this.length = at + size;
  }

  get bytes(): Uint8Array {
    return new Uint8Array(this.view.buffer, this.view.byteOffset, this.length);
  }
}
