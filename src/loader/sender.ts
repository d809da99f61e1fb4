import { EtlClientError } from '../client/index.js';
import type { Backlog, Limits } from './backlog.js';
import { describe, LoadStop, stopAt } from './errors.js';
import { batchKey, type Ledger } from './ledger.js';
import { describeFault } from './records.js';
import { findStoredLength } from './stored-batch.js';

export interface SentBatch {
  readonly length: number;
  readonly replayed: boolean;
}

const powerOfTwoUpTo = (count: number): number => 2 ** Math.floor(Math.log2(Math.max(count, 1)));

/**
 * Sends a load batch by batch. A batch's key names the load and the index of its first record, and is used only once
 * the server has confirmed all records before it. So whichever runs take part, with whichever sizes, the stored
 * batches follow one another without a gap or an overlap.
 */
export class Sender {
  private wasTooLarge = false;
  /** A record before this index was refused. */
  private suspectUntil = 0;
  private previousLength: number | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly loadKey: string,
    private readonly backlog: Backlog,
    private limits: Limits,
  ) {}

  /** Settles the next batch, and takes it off the backlog. */
  async sendNext(): Promise<SentBatch> {
    const key = batchKey(this.loadKey, this.backlog.at(0).index);
    for (;;) {
      const length = this.nextLength();
      const text = this.backlog.text(length);
      const outcome = await this.ledger.put(key, text).catch((error) => this.narrow(error, length, text));
      if (outcome === undefined) continue;

      const settled = outcome === 'other' ? await this.recognise(key, length) : length;
      this.previousLength = settled;
      this.backlog.drop(settled);
      return { length: settled, replayed: outcome !== 'stored' };
    }
  }

  /** Below a full batch it is a power of two, which a later run finds in a few tries. */
  private nextLength(): number {
    const full = this.backlog.fit(this.limits);
    const suspects = this.suspectUntil - this.backlog.at(0).index;
    if (suspects > 0) return powerOfTwoUpTo(Math.min(full, suspects - 1));
    return this.wasTooLarge ? powerOfTwoUpTo(full) : full;
  }

  /** Makes the next try smaller after a refusal, until the batch is taken or one record is left to blame. */
  private narrow(error: unknown, length: number, text: string): undefined {
    if (!(error instanceof EtlClientError)) throw error;
    const first = this.backlog.at(0);

    if (error.status === 413) {
      if (length === 1) throw stopAt(first, `the record has ${first.bytes} bytes, too many for the server.`, error);
      this.wasTooLarge = true;
      if (error.errorCode === 'etl_batch_too_large') this.limits = { ...this.limits, records: length - 1 };
      else this.limits = { ...this.limits, bytes: Buffer.byteLength(text) * 0.9 };
    } else if (error.status === 422) {
      if (length === 1) throw stopAt(first, `the server refused the record: ${reasonOf(error)}`, error);
      this.suspectUntil = first.index + length;
    } else {
      const message = `${describe(first)} to ${describe(this.backlog.at(length - 1))}: ${error.message}`;
      // After any other failure, an attempt whose answer was lost may have stored the batch.
      throw new (error.errorCode === 'etl_target_failure' ? LoadStop : Error)(message, { cause: error });
    }
  }

  private async recognise(key: string, tried: number): Promise<number> {
    const length = await findStoredLength(this.ledger, key, this.backlog, this.previousLength ?? tried);
    if (length !== undefined) return length;
    throw stopAt(
      this.backlog.at(0),
      'an earlier run of this load stored a different batch from here on. Either records that it stored have since ' +
        'been edited, rewritten, added to or removed, or it had another --batch-size or --batch-bytes. To resume, restore those ' +
        'records or options. To store every record of this file regardless, give a new --label.',
    );
  }
}

function reasonOf({ errors: [named], likelyErrors: [likely], errorCode, message }: EtlClientError): string {
  if (named) return `${errorCode}, ${describeFault(named)}.`;
  return likely ? `${errorCode}, likely ${describeFault(likely)}.` : message;
}
