import { promisify } from 'node:util';
import { brotliDecompress, gunzip, inflate } from 'node:zlib';
import { EtlProblem, refusal } from '../../problems/problem.js';

type Decoder = (bytes: Uint8Array, options: { maxOutputLength: number; info: true }) => Promise<unknown>;

/** What zlib gives under `info`. `bytesWritten` is how much of the input it has used. */
type Decoded = { buffer: Uint8Array; engine: { bytesWritten: number } };

const decoders = new Map<string, Decoder>([
  ['gzip', promisify(gunzip)],
  ['x-gzip', promisify(gunzip)],
  ['deflate', promisify(inflate)],
  ['br', promisify(brotliDecompress)],
]);

const MAX_CODINGS = 3;

/** Undoes `Content-Encoding`, last coding first (RFC 9110 §8.4), and stops as soon as the output passes `maxBytes`. */
export async function decodeContent(body: Uint8Array, header: string, maxBytes: number): Promise<Uint8Array> {
  const codings = (header.toLowerCase().match(/[^\s,]+/g) ?? []).filter((coding) => coding !== 'identity');
  let bytes = body;
  for (const coding of codings.reverse()) {
    const decode = decoders.get(coding);
    if (!decode || codings.length > MAX_CODINGS) throw refusal('etl_invalid_json', 'unsupported_encoding');
    const { buffer, engine } = (await decode(bytes, { maxOutputLength: maxBytes, info: true }).catch(
      refuse,
    )) as Decoded;
    // zlib stops at the end of the first stream without a word, and what follows may be more records.
    if (engine.bytesWritten < bytes.length) throw refusal('etl_invalid_json', 'trailing_bytes');
    bytes = buffer;
  }
  return bytes;
}

function refuse(error: NodeJS.ErrnoException): never {
  if (error.code === 'ERR_BUFFER_TOO_LARGE') throw new EtlProblem('etl_payload_too_large');
  throw refusal('etl_invalid_json', 'undecodable', '', error);
}
