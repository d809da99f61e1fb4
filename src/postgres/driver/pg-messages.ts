// Writes the messages of one round trip, in the formats of the PostgreSQL manual's "Message Formats". `pg` would make a
// buffer for each message, and copy a large parameter several times while that buffer grows.
import { Socket } from 'node:net';
import type { Parameter } from './driver.js';

/** The socket of a `pg` connection, or what the host has given `pg` in its place. */
export interface PgStream {
  readonly writable: boolean;
  write(bytes: Uint8Array): unknown;
  cork?(): void;
  uncork?(): void;
  destroy(error: unknown): void;
}

/** One run of a statement. */
export interface Execution {
  /** The name of the prepared statement. An empty name is the unnamed statement. */
  readonly name: string;
  /** This is left out if the server already has the statement under that name. */
  readonly text: string | undefined;
  readonly values: readonly Parameter[];
}

/** Bytes of this length or more go to the socket as they are, without being copied. */
const LARGE_BYTES = 16_384;

/** A message starts with a letter and its length. */
const HEAD_BYTES = 5;
/** The most that the four messages of an execution need, apart from its name, text and values. */
const FIXED_BYTES = 4 * HEAD_BYTES + 19;
/** Each value has a format code and a length. */
const BYTES_PER_VALUE = 6;

const [TEXT_FORMAT, BINARY_FORMAT] = [0, 1];
const NULL_LENGTH = -1;
const LAST_ASCII = 0x7f;

/** For a text of up to this length, a call into Node's own code takes longer than a loop. */
const SHORT_TEXT_LENGTH = 64;

const isLarge = (value: Parameter): boolean => value instanceof Uint8Array && value.length >= LARGE_BYTES;

/** A buffer of up to this size is kept for the next round trip. */
const MAX_SPARE_BYTES = 262_144;

/**
 * A buffer whose bytes have all been sent. V8 counts each new buffer toward its next full garbage collection, and in a busy
 * server those would come several times a second.
 */
let spare: Buffer | undefined;

/** Writes the messages that run each statement and then end with one Sync. */
export function writeRoundTrip(stream: PgStream, executions: readonly Execution[]): void {
  const first = executions[0] as Execution;
  if (executions.length === 1 && first.text === undefined && first.values.length === 0)
    return void stream.write(bytesOfLone(first));

  const size = executions.reduce((sum, execution) => sum + roomFor(execution), HEAD_BYTES);
  const buffer = spare && spare.length >= size ? spare : Buffer.allocUnsafe(size);
  spare = undefined;
  const chunks = encode(executions, new MessageWriter(buffer));
  if (chunks.length > 1) stream.cork?.();
  for (const chunk of chunks) stream.write(chunk);
  if (chunks.length > 1) stream.uncork?.();
  // Any other stream may keep a chunk that it reports as written.
  if (stream instanceof Socket && stream.writableLength === 0 && buffer.length <= MAX_SPARE_BYTES) spare = buffer;
}

/** A round trip of one prepared statement without values, such as a COMMIT, is the same each time. These are kept by its name. */
const loneRoundTrips = new Map<string, Uint8Array>();

function bytesOfLone(execution: Execution): Uint8Array {
  let bytes = loneRoundTrips.get(execution.name);
  if (!bytes) {
    bytes = Buffer.concat(encode([execution], new MessageWriter(Buffer.alloc(HEAD_BYTES + roomFor(execution)))));
    loneRoundTrips.set(execution.name, bytes);
  }
  return bytes;
}

function encode(executions: readonly Execution[], out: MessageWriter): Uint8Array[] {
  for (const { name, text, values } of executions) {
    if (text !== undefined) {
      // Close comes first since the statement may exist, if it was parsed for a round trip that then failed.
      if (name) out.start('C').cString(`S${name}`).end();
      out.start('P').cString(name).cString(text).int16(0).end();
    }
    out.start('B').cString('').cString(name).int16(values.length);
    for (const value of values) out.int16(value instanceof Uint8Array ? BINARY_FORMAT : TEXT_FORMAT);
    out.int16(values.length);
    for (const value of values) out.value(value);
    out.int16(0).end();
    out.start('E').cString('').int32(0).end();
  }
  out.start('S').end();
  return out.finish();
}

function roomFor({ name, text = '', values }: Execution): number {
  let bytes = FIXED_BYTES + 3 * name.length + roomForValue(text) + BYTES_PER_VALUE * values.length;
  for (const value of values) if (value && !isLarge(value)) bytes += roomForValue(value);
  return bytes;
}

function roomForValue(value: string | Uint8Array): number {
  if (typeof value !== 'string') return value.length;
  return value.length <= SHORT_TEXT_LENGTH ? 3 * value.length : Buffer.byteLength(value);
}

class MessageWriter {
  private readonly chunks: Uint8Array[] = [];
  private at = 0;
  private chunkStart = 0;
  /** Where the length of the current message goes, and how many of its bytes are not in `buffer`. */
  private lengthAt = 0;
  private largeBytes = 0;

  constructor(private readonly buffer: Buffer) {}

  start(letter: string): this {
    this.buffer[this.at] = letter.charCodeAt(0);
    this.lengthAt = this.at + 1;
    this.largeBytes = 0;
    this.at += HEAD_BYTES;
    return this;
  }

  end(): void {
    this.buffer.writeInt32BE(this.at - this.lengthAt + this.largeBytes, this.lengthAt);
  }

  int16(value: number): this {
    this.at = this.buffer.writeUInt16BE(value, this.at);
    return this;
  }

  int32(value: number): this {
    this.at = this.buffer.writeInt32BE(value, this.at);
    return this;
  }

  cString(text: string): this {
    this.at += this.write(text, this.at);
    this.buffer[this.at++] = 0;
    return this;
  }

  value(value: Parameter): void {
    if (value === null || value === undefined) {
      this.int32(NULL_LENGTH);
    } else if (typeof value === 'string') {
      const length = this.write(value, this.at + 4);
      this.int32(length).at += length;
    } else if (isLarge(value)) {
      this.int32(value.length);
      this.chunks.push(this.takeChunk(), value);
      this.largeBytes += value.length;
    } else {
      this.int32(value.length);
      this.buffer.set(value, this.at);
      this.at += value.length;
    }
  }

  finish(): Uint8Array[] {
    return [...this.chunks, this.takeChunk()];
  }

  /** Writes a text as UTF-8, and gives its length in bytes. */
  private write(text: string, start: number): number {
    const { buffer } = this;
    if (text.length > SHORT_TEXT_LENGTH) return buffer.write(text, start);
    for (let at = 0; at < text.length; at++) {
      const code = text.charCodeAt(at);
      if (code > LAST_ASCII) return buffer.write(text, start);
      buffer[start + at] = code;
    }
    return text.length;
  }

  private takeChunk(): Uint8Array {
    const chunk = this.buffer.subarray(this.chunkStart, this.at);
    this.chunkStart = this.at;
    return chunk;
  }
}
