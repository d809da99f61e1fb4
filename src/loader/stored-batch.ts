import { EtlClientError } from '../client/index.js';
import type { Backlog } from './backlog.js';
import type { Ledger } from './ledger.js';

// A batch whose records were edited matches no length, and these bound what it costs to find that out.
const MAX_TRIES = 1_100;
const MAX_BYTES_SENT = 256 * 2 ** 20;

const powersOfTwo = Array.from({ length: 17 }, (_, exponent) => 2 ** exponent);
const roundNumbers = [10, 100, 1_000, 10_000].flatMap((unit) => [unit, 2 * unit, 2.5 * unit, 5 * unit]);

/**
 * Finds how many of the next records a committed key has stored, where an earlier run cut its batch elsewhere.
 * Trying is safe, since such a key stores nothing more, and a replay proves that the records are the same.
 */
export async function findStoredLength(
  ledger: Ledger,
  key: string,
  backlog: Backlog,
  guess: number,
): Promise<number | undefined> {
  let longest = backlog.fit(backlog.reach);
  let tries = 0;
  let bytesSent = 0;

  for (const length of likeliestFirst(guess, longest)) {
    if (length > longest) continue;
    if (++tries > MAX_TRIES || bytesSent > MAX_BYTES_SENT) break;
    const text = backlog.text(length);
    bytesSent += Buffer.byteLength(text);
    try {
      if ((await ledger.put(key, text)) !== 'other') return length;
    } catch (error) {
      if (!(error instanceof EtlClientError && error.status === 413)) throw error;
      longest = length - 1;
    }
  }
  return undefined;
}

/** After a refusal the loader cuts at powers of two, and people choose round sizes. */
function* likeliestFirst(guess: number, longest: number): Generator<number> {
  const likely = new Set([guess, longest, ...powersOfTwo, ...roundNumbers]);
  yield* likely;
  const others = Array.from({ length: longest }, (_, index) => index + 1).filter((length) => !likely.has(length));
  yield* others.sort((a, b) => Math.abs(a - guess) - Math.abs(b - guess));
}
