import type { EtlClient } from '../client/index.js';
import { defaultLimits } from '../json/parse.js';
import { Backlog, type Limits } from './backlog.js';
import { LoadStop } from './errors.js';
import { Landmarks } from './landmarks.js';
import { keyOf, Ledger } from './ledger.js';
import { checkRecord, readRecords } from './records.js';
import { Sender } from './sender.js';
import type { Source } from './source.js';

export interface LoadOptions {
  readonly client: EtlClient;
  readonly limits: Limits;
  /** Names the load. Without one, the file's records do. */
  readonly label: string | undefined;
  readonly onProgress: (phase: 'checking' | 'loading', done: number, total: number) => void;
}

/** One run over a file. Its counts hold after a failure too. */
export class Load {
  /** The records in the file, once all of it has been checked. */
  total: number | undefined;
  stored = 0;
  /** Records that the server already had. */
  replayed = 0;

  private readonly landmarks = new Landmarks();
  private readonly ledger: Ledger;

  constructor(
    private readonly source: Source,
    private readonly options: LoadOptions,
  ) {
    this.ledger = new Ledger(options.client);
  }

  async run(): Promise<void> {
    const { label } = this.options;
    this.total = await this.check();
    if (this.total === 0) return;
    if (label !== undefined) return this.send(keyOf('label', label), this.total);

    try {
      await this.landmarks.claim(this.ledger);
      await this.send(this.landmarks.loadKey, this.total);
    } catch (error) {
      if (error instanceof LoadStop && this.stored + this.replayed === 0) {
        // A claim that stays can only make a later run stop, so the first error is the one to report.
        await this.landmarks.withdraw(this.ledger).catch(() => {});
      }
      throw error;
    }
  }

  private async check(): Promise<number> {
    const { limits, label, onProgress } = this.options;
    let count = 0;
    for await (const { records, offset } of readRecords(this.source, limits.bytes)) {
      for (const record of records) {
        checkRecord(record);
        if (label === undefined) this.landmarks.add(record);
      }
      count += records.length;
      onProgress('checking', offset, this.source.size);
    }
    return count;
  }

  private async send(loadKey: string, total: number): Promise<void> {
    const { limits, onProgress } = this.options;
    // Far enough to recognise the batches of an earlier run that had the default limits.
    const backlog = new Backlog(readRecords(this.source, limits.bytes), {
      records: Math.max(limits.records, defaultLimits.maxBatchRecords),
      bytes: Math.max(limits.bytes, defaultLimits.maxPayloadBytes),
    });
    const sender = new Sender(this.ledger, loadKey, backlog, limits);

    onProgress('loading', 0, total);
    while (await backlog.fill()) {
      const { length, replayed } = await sender.sendNext();
      if (replayed) this.replayed += length;
      else this.stored += length;
      onProgress('loading', this.stored + this.replayed, total);
    }
  }
}
