// Uploads the batches of an atomic load as parts, several at a time.
//
// A rerun finds the job of an earlier run only if it lists the same parts, so the cuts must not depend on which answer
// comes first. The answers are therefore taken in order. When one of them changes the cuts, as a 413 does, the later
// parts are dropped and cut anew, just as if they had not been sent yet.
import { EtlClientError, type Failure } from '../error.js';
import { describeFault, pointInto, recordIndexOf } from '../faults.js';
import { readPartId } from '../responses.js';
import { atomicKey } from './keys.js';
import { outcomeOf, type Stop, Uploader } from './uploader.js';

/** The contract's limit on the list of a load's parts. */
export const MAX_PARTS = 10_000;
const PARTS_AT_ONCE = 4;

interface Part {
  readonly count: number;
}

interface Upload {
  readonly firstIndex: number;
  readonly count: number;
  readonly outcome: Promise<string | EtlClientError>;
  readonly controller: AbortController;
}

export class PartUploader extends Uploader<Part> {
  /** The ids of the parts that the server has, in the order of their records. */
  readonly partIds: string[] = [];
  private uploads: Upload[] = [];
  private isClosed = false;

  /** Ends the uploads that are under way, and starts no more. */
  close(): void {
    this.isClosed = true;
    this.dropUploads();
  }

  protected countOf(part: Part): number {
    return part.count;
  }

  protected async send(count: number): Promise<Part | EtlClientError | Stop> {
    const { firstIndex, total = firstIndex + 1 } = this.pending;
    if (this.partIds.length + Math.ceil((total - firstIndex) / this.limits.records) > MAX_PARTS) {
      return { failure: this.tooManyParts(), index: firstIndex, count: 0 };
    }
    if (this.uploads[0]?.firstIndex !== firstIndex || this.uploads[0].count !== count) this.dropUploads();
    const upload = this.uploads[0] ?? this.start(firstIndex, count);
    // Until the server has taken a part, and during a search for a bad record, further parts would be sent in vain.
    if (firstIndex > 0 && count === this.countWithinLimits()) await this.startAfter(upload);
    const outcome = await upload.outcome;
    this.uploads.shift();
    if (outcome instanceof EtlClientError) return this.stopAfter(outcome, count) ?? outcome;
    this.partIds.push(outcome);
    return { count };
  }

  private start(firstIndex: number, count: number): Upload {
    const { label, timeoutMs } = this.options;
    const controller = new AbortController();
    if (this.isClosed) controller.abort();
    const body = this.pending.join(firstIndex, count);
    const call = { path: '/loads/parts?receipt=true', option: 'loads', key: atomicKey(label), body, read: readPartId };
    const outcome = outcomeOf(this.transport.send(call, { timeoutMs, signal: controller.signal }));
    // Nobody awaits an upload that is dropped.
    outcome.catch(() => {});
    const upload = { firstIndex, count, outcome, controller };
    this.uploads.push(upload);
    return upload;
  }

  /** Reads and starts further parts, until enough are under way or the records have ended. */
  private async startAfter(first: Upload): Promise<void> {
    const { pending, limits } = this;
    while (!this.isClosed && this.uploads.length < PARTS_AT_ONCE) {
      const last = this.uploads.at(-1) ?? first;
      const index = last.firstIndex + last.count;
      await pending.fill(limits, index);
      if (index === pending.firstIndex + pending.entries.length) return;
      this.start(index, pending.countWithin(limits, index));
    }
  }

  private dropUploads(): void {
    for (const { controller } of this.uploads) controller.abort();
    this.uploads = [];
  }

  /** Smaller parts do not help if the whole load is too large, or if the server has named the bad records. */
  private stopAfter(error: EtlClientError, count: number): Stop | undefined {
    const { firstIndex } = this.pending;
    if (error.errorCode === 'etl_load_too_large') return this.stopAtBatch(error, 0);
    const errors = error.errors.flatMap((each) => {
      const offset = recordIndexOf(each) ?? count;
      return offset < count ? pointInto(firstIndex + offset, each) : [];
    });
    return error.status === 422 ? stopAtErrors({ ...error, message: error.message, errors }) : undefined;
  }

  private tooManyParts(): Failure {
    const { total } = this.pending;
    const need = total ? `, so it needs a batchSize of ${Math.ceil(total / MAX_PARTS)} or more` : '';
    const message =
      `The load would have more than ${MAX_PARTS} parts${need}. Give a larger batchSize and batchBytes, ` +
      "which the server's maxBatchRecords and maxPayloadBytes must allow.";
    return { errorCode: 'too_many_parts', action: 'fix', message };
  }
}

/** Stops at the first record that a failure names, if it names any. Its pointers count from the start of the load. */
export function stopAtErrors(failure: Failure): Stop | undefined {
  const [first, ...others] = (failure.errors ?? []).filter((each) => recordIndexOf(each) !== undefined);
  if (!first) return undefined;
  const message = describeFault(first) + (others.length > 0 ? `; the member "errors" has ${others.length} more` : '');
  return { failure: { ...failure, message }, index: recordIndexOf(first) as number, count: 1 };
}
