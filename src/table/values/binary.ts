// PostgreSQL reads numbers and times several times faster from its binary format than from text.
import type { ColumnType } from '../catalog/describe.js';

export interface BinaryType {
  readonly oid: number;
  /** The bytes of one value. */
  readonly size: number;
  readonly isFloat: boolean;
}

const binaryTypes = new Map<string, BinaryType>([
  ['int2', { oid: 21, size: 2, isFloat: false }],
  ['int4', { oid: 23, size: 4, isFloat: false }],
  ['int8', { oid: 20, size: 8, isFloat: false }],
  ['float8', { oid: 701, size: 8, isFloat: true }],
  ['date', { oid: 1082, size: 4, isFloat: false }],
  ['timestamp', { oid: 1114, size: 8, isFloat: false }],
  ['timestamptz', { oid: 1184, size: 8, isFloat: false }],
]);

export const binaryTypeOf = ({ scalar, isArray }: ColumnType): BinaryType | undefined =>
  isArray ? undefined : binaryTypes.get(scalar);

const HEADER_BYTES = 20;

/** An array of these numbers, in which NaN stands for NULL. */
export function binaryArray({ oid, size, isFloat }: BinaryType, numbers: readonly number[]): Uint8Array {
  const bytes = Buffer.allocUnsafe(HEADER_BYTES + numbers.length * (4 + size));
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  // One dimension, which may have NULLs, the type of the elements, their number, and the subscript of the first.
  for (const [at, field] of [1, 1, oid, numbers.length, 1].entries()) view.setInt32(4 * at, field);
  let at = HEADER_BYTES;
  for (let index = 0; index < numbers.length; index++) {
    const number = numbers[index] as number;
    const isNull = Number.isNaN(number);
    view.setInt32(at, isNull ? -1 : size);
    at += 4;
    if (isNull) continue;
    if (isFloat) view.setFloat64(at, number);
    else if (size === 2) view.setInt16(at, number);
    else if (size === 4) view.setInt32(at, number);
    else {
      view.setInt32(at, Math.floor(number / 2 ** 32));
      view.setUint32(at + 4, number >>> 0);
    }
    at += size;
  }
  return bytes.subarray(0, at);
}
