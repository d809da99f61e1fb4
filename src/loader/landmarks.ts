import { hash } from 'node:crypto';
import { EtlClientError } from '../client/index.js';
import { type Position, stopAt } from './errors.js';
import { batchKey, keyOf, type Ledger } from './ledger.js';
import type { FileRecord } from './records.js';

interface Landmark extends Position {
  readonly digest: string;
}

const LEADING = 2;
const SAMPLED = 4;

/**
 * Recognises a file that has no label. Its first record names the load. So that a change to that record does not load
 * the rest again, the load also claims a few records on the server: the first two, the last, and those with the lowest
 * hashes, which are the same in any order. A claim is an empty batch whose white space spells the load's name.
 */
export class Landmarks {
  private readonly leading: Landmark[] = [];
  private readonly lowest: Landmark[] = [];
  private last: Landmark | undefined;
  private readonly claims: { readonly withdrawal: string; readonly isNew: boolean }[] = [];

  add({ text, index, line }: FileRecord): void {
    const landmark = { digest: hash('sha256', likenessOf(JSON.parse(text))), index, line };
    const { leading, lowest } = this;
    this.last = landmark;
    if (leading.length < LEADING) leading.push(landmark);
    if (lowest.length === SAMPLED && landmark.digest >= (lowest.at(-1) as Landmark).digest) return;
    if (lowest.some(({ digest }) => digest === landmark.digest)) return;
    lowest.push(landmark);
    lowest.sort((a, b) => (a.digest < b.digest ? -1 : 1)).splice(SAMPLED);
  }

  get loadKey(): string {
    return keyOf('first record', (this.leading[0] as Landmark).digest);
  }

  /** Comes before the first batch, so that no kill can leave records stored and unclaimed. */
  async claim(ledger: Ledger): Promise<void> {
    const bits = BigInt(`0x${this.loadKey.slice(-12)}`).toString(2);
    const text = `[${bits.replaceAll('0', ' ').replaceAll('1', '\t')}]`;

    for (const landmark of new Set([...this.leading, this.last as Landmark, ...this.lowest])) {
      if (await this.claimOne(ledger, landmark, text).catch(explainRefusal)) continue;
      throw stopAt(
        landmark,
        'this record is also in an earlier load that began with another record, so loading this file could store ' +
          'records twice. To resume that load, restore the start of the file. To store every record of this file ' +
          'regardless, give a new --label.',
      );
    }
  }

  /** For a run that stored nothing, after which the first record may yet be mended. Stored records keep their claims. */
  async withdraw(ledger: Ledger): Promise<void> {
    const hasStored = await ledger.has(batchKey(this.loadKey, 0));
    for (const { withdrawal, isNew } of this.claims) if (isNew || !hasStored) await ledger.put(withdrawal, '[]');
  }

  private async claimOne(ledger: Ledger, { digest }: Landmark, text: string): Promise<boolean> {
    // A key cannot be erased, so a claim that was withdrawn is made again under the next.
    for (let round = 0; ; round++) {
      const withdrawal = keyOf('withdrawal', digest, round);
      const outcome = await ledger.put(keyOf('claim', digest, round), text);
      if (outcome !== 'stored' && (await ledger.has(withdrawal))) continue;
      if (outcome !== 'other') this.claims.push({ withdrawal, isNew: outcome === 'stored' });
      return outcome !== 'other';
    }
  }
}

/**
 * Ignores member order and how numbers are spelled or rounded, which a program that mends one record may change in all.
 * Keys are made from it, so it must never change.
 */
function likenessOf(value: unknown): string {
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(likenessOf).join(',')}]`;
  const members = Object.entries(value).map(([name, item]) => `${JSON.stringify(name)}:${likenessOf(item)}`);
  return `{${members.sort().join(',')}}`;
}

function explainRefusal(error: unknown): never {
  if (!(error instanceof EtlClientError) || (error.status !== 500 && error.status !== 422)) throw error;
  const hint = 'This was an empty batch. If the server cannot take those, give a --label, which needs none.';
  throw new Error(`${error.message} ${hint}`, { cause: error });
}
