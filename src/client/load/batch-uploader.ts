// Has the server store the batches of a load, one at a time and in order. A dry run takes the same way, without keys.
//
// A batch's key is made from the label and the index of its first record, and is used only after the server has
// confirmed every record before that index. So the stored batches follow one another without a gap or an overlap,
// however many runs take part and whatever their batch sizes are. A later run sends the stored part again, and the
// server's replays prove that the records are the same.
import { EtlClientError } from '../error.js';
import { dryRunCall, type ProcessResult, processCall } from '../responses.js';
import { setTooLargeForServer } from './entries.js';
import { batchKey } from './keys.js';
import { outcomeOf, type Stop, Uploader } from './uploader.js';

const NEW_LABEL = 'To store every record regardless, give a new label.';
const CHANGED =
  'an earlier run under this label stored other records from here on. Since then they were edited, rewritten, ' +
  'moved or removed, a larger byte limit lets in one that was rejected, or this is other data. To resume, restore ' +
  `them, rejected ones included: mended records go under a label of their own. ${NEW_LABEL}`;
const SKIPPED = "an earlier run under this label rejected some of these records. Resume it with onInvalid: 'skip'.";
const NO_COUNT =
  'an earlier run under this label stored a different batch from here on, and the server does not say how long it ' +
  `was (Stored-Record-Count). To resume, restore the records and batch limits of that run. ${NEW_LABEL}`;

interface Batch {
  readonly firstIndex: number;
  readonly count: number;
  readonly body: Uint8Array<ArrayBuffer>;
  readonly key: string;
}

type Outcome = ProcessResult | EtlClientError;

const isKeyReused = (outcome: Outcome): outcome is EtlClientError =>
  outcome instanceof EtlClientError && outcome.errorCode === 'etl_idempotency_key_reused';

export class BatchUploader extends Uploader<ProcessResult> {
  /** While an earlier run's batches are shorter than this run's, the next one most likely has the same count. */
  private earlierCount = Infinity;
  /** The batch that most likely comes next. */
  private prepared: Batch | undefined;

  protected override countWithinLimits(): number {
    return Math.min(super.countWithinLimits(), this.earlierCount);
  }

  protected countOf({ ids, rejected }: ProcessResult): number {
    return ids.length + rejected.length;
  }

  protected async send(count: number): Promise<Outcome | Stop> {
    const outcome = await this.post(count);
    return isKeyReused(outcome) ? this.replayEarlierBatch(outcome, count) : outcome;
  }

  private async post(count: number, onInvalid = this.options.onInvalid): Promise<Outcome> {
    const { pending, options, prepared } = this;
    const { firstIndex } = pending;
    const isPrepared = prepared?.firstIndex === firstIndex && prepared.count === count;
    const { body, key } = isPrepared ? prepared : this.batchAt(firstIndex, count);
    // It is used only once, because a refusal may replace one of its records by a placeholder.
    this.prepared = undefined;
    // The timer lets the request leave first.
    const readAhead = setTimeout(() => this.prepareBatchAt(firstIndex + count), 1);
    const call = options.dryRun ? dryRunCall(body, () => count) : { ...processCall(body, () => count, onInvalid), key };
    const outcome = await outcomeOf(this.transport.send(call, options)).finally(() => clearTimeout(readAhead));
    if (!(outcome instanceof EtlClientError || outcome.replayed)) this.earlierCount = Infinity;
    return outcome;
  }

  /** Reads and joins the next batch while the server works on this one, so that it can leave as soon as that ends. */
  private prepareBatchAt(firstIndex: number): void {
    const prepare = (): void => {
      this.prepared = this.batchAt(firstIndex, this.pending.countWithin(this.limits, firstIndex));
    };
    // If reading fails, the load learns that from its own next call of `fill`.
    this.pending
      .fill(this.limits, firstIndex)
      .then(prepare)
      .catch(() => {});
  }

  private batchAt(firstIndex: number, count: number): Batch {
    const body = this.pending.join(firstIndex, count);
    return { firstIndex, count, body, key: batchKey(this.options.label, firstIndex) };
  }

  /**
   * An earlier run has stored other text under this key, perhaps only because it cut its batch elsewhere. This sends
   * as many records as that batch had. It cannot store anything, since the key is taken.
   */
  private async replayEarlierBatch(reused: EtlClientError, triedCount: number): Promise<ProcessResult | Stop> {
    const { pending } = this;
    const count = reused.storedRecordCount;
    if (!count) return this.stopAtBatch(reused, triedCount, NO_COUNT);
    await pending.fill({ records: count, bytes: Infinity });
    if (pending.entries.length < count) return this.stopAtBatch(reused, pending.entries.length, CHANGED);

    this.earlierCount = count < pending.countWithin(this.limits) ? count : Infinity;
    const outcome = count === triedCount ? reused : await this.post(count);
    if (!isKeyReused(outcome)) return outcome instanceof EtlClientError ? this.stopAtBatch(outcome, count) : outcome;

    // The records may still be the same. The earlier run may have skipped some where this one does not, or the server
    // may have found the first one too large, which it does not say again once the key is taken.
    if (this.isSkipping && !pending.at(0).fault) setTooLargeForServer(pending.at(0));
    const skipped = await this.post(count, 'skip');
    if (isKeyReused(skipped)) return this.stopAtBatch(reused, count, CHANGED);
    if (skipped instanceof EtlClientError) return this.stopAtBatch(skipped, count);
    return this.isSkipping ? skipped : this.stopAtBatch(reused, count, SKIPPED);
  }
}
