import type { Arena } from '../../internal/arena.js';
import type { Deadline } from '../../internal/deadline.js';
import type { OnInvalid } from '../../records/types.js';
import type { Work } from '../../store/key-store.js';
import { isReceipt } from '../../store/receipt.js';
import type { TargetContext } from '../../store/target.js';
import type { Writer, WriterCall, WriterInput } from '../../store/writer.js';
import { callerOf, type Identity } from '../principal.js';
import { printReceipt, printResult } from '../stored/result.js';
import { UNFILLED, withLazyMembers } from './lazy-members.js';
import { isRefusal, pointIntoRequest, pointIntoSent } from './pointers.js';
import { indexesOf, type Remainder, without } from './remainder.js';

/** Whose a batch is, and which request or job it came with. */
export interface BatchOrigin {
  readonly identity: Identity;
  readonly correlationId: string;
  readonly onInvalid: OnInvalid;
  readonly jobId?: string | undefined;
  readonly isDryRun?: boolean;
  readonly hasOtherParts?: boolean;
}

/**
 * Takes a checked batch to the target, for a request or for a job. `left` holds the records that have not been rejected
 * so far.
 */
export class Delivery {
  constructor(
    public left: Remainder,
    private readonly origin: BatchOrigin,
    private readonly writer: Writer,
  ) {}

  /** Makes the work that a store runs in its transaction: one call of the target with the records that are left. */
  work(attempt: number, arena?: Arena): Work<unknown> {
    const { write, shortcut } = this.writer;
    const work: Work<unknown> = (tx, deadline, shortcutError) =>
      this.call(write, this.input(shortcutError), this.context(attempt, tx, deadline));
    // A shortcut stores only the receipt with the key, so it cannot be used once there are rejected records to store too.
    work.shortcut =
      shortcut && this.left.rejected.length === 0 ? (store) => shortcut(this.input(), store, arena) : undefined;
    return work;
  }

  /** Makes the work that calls the target's `check`, if it has one. */
  check(attempt: number): Work<unknown> | undefined {
    const { check } = this.writer;
    return check && ((tx, deadline) => this.call(check, this.input(), this.context(attempt, tx, deadline)));
  }

  /**
   * Runs a store's operation that calls the target. Under `skip`, it runs it again without the records that were
   * refused. The target always gets all that is left, so that no record is judged without the rest of its batch.
   */
  untilAccepted<T>(operation: () => Promise<T>): Promise<T> {
    return this.origin.onInvalid === 'skip' ? this.skipUntilAccepted(operation) : operation();
  }

  private async skipUntilAccepted<T>(operation: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await operation();
      } catch (error) {
        if (!this.skipRefused(error)) throw error;
      }
    }
  }

  /** Leaves out the records that a failure of the work points to, and gives whether to try again. */
  private skipRefused(error: unknown): boolean {
    if (!isRefusal(error) || error.errors.length === 0) return false;
    const left = without(this.left, error.errors);
    if (left) this.left = left;
    return left !== undefined;
  }

  private async call(
    callee: WriterCall,
    input: WriterInput,
    context: TargetContext<unknown>,
  ): Promise<string | undefined> {
    const { left } = this;
    // If every record was skipped, the host's code is not called. A built-in target is, to give its receipt of zeros.
    const isAllSkipped = left.records.count === 0 && left.rejected.length > 0;
    const skipsCall = isAllSkipped && (this.writer.takesObjects || callee === this.writer.check);
    try {
      const value = skipsCall ? undefined : await callee(input, context);
      return printResult({ receipt: isReceipt(value) ? printReceipt(value) : undefined, rejected: left.rejected });
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const indexes = indexesOf(left);
      const sources = left.sent && { sent: left.sent, records: left.records, indexes };
      throw pointIntoRequest(pointIntoSent(error, this.writer.keptDepth, sources), indexes);
    }
  }

  private input(shortcutError?: unknown): WriterInput {
    const { identity, onInvalid, hasOtherParts } = this.origin;
    return { records: this.left.records, principal: identity.principal, onInvalid, hasOtherParts, shortcutError };
  }

  context(attempt: number, tx: unknown, deadline: Deadline): TargetContext<unknown> {
    const { identity, correlationId, jobId, onInvalid, isDryRun = false } = this.origin;
    const { principal, context } = callerOf(identity);
    return withLazyMembers(
      {
        tx,
        principal,
        context,
        correlationId,
        attempt,
        jobId,
        onInvalid,
        isDryRun,
        json: UNFILLED,
        signal: UNFILLED,
      },
      this.left.records,
      deadline,
    );
  }
}
