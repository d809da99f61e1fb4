import type { Deadline } from '../internal/deadline.js';
import { UsageError } from '../internal/usage-error.js';
import type { JsonObject } from '../json/exact-number.js';
import { EtlProblem } from '../problems/problem.js';
import type { OnInvalid } from '../records/types.js';
import { builtInTargets, DIRECT, type DirectCall, type DirectWork } from '../store/built-in.js';
import type { Work } from '../store/key-store.js';
import { isReceipt } from '../store/receipt.js';
import type { Around, Target, TargetContext } from '../store/target.js';
import { pointIntoRequest } from './pointers.js';
import { callerOf, type Identity } from './principal.js';
import { indexesOf, type Remainder, without } from './remainder.js';
import { requireTxUse } from './require-tx-use.js';
import { printReceipt, printResult } from './result.js';

/** Who sent a batch, and how. */
export interface Sender {
  readonly identity: Identity;
  readonly correlationId: string;
  readonly onInvalid: OnInvalid;
  readonly jobId?: string | undefined;
}

/** Stands for a record in the call of a built-in target. */
const PLACEHOLDER: JsonObject = Object.freeze({});

/** A checked batch on its way to the target, from a request or from a job. */
export class Delivery {
  constructor(
    public left: Remainder,
    private readonly sender: Sender,
    private readonly around: Around | undefined,
  ) {}

  /** One call of `callee`, as a store's work. `onStart` tells that the store holds the key. */
  work(callee: Target, attempt: number, onStart?: () => void): Work<unknown> {
    const work: Work<unknown> = (tx, deadline) => {
      onStart?.();
      return this.run(callee, attempt, tx, deadline, requireTxUse);
    };
    if (this.around || this.left.rejected.length > 0) return work;
    const direct: DirectWork = { callee, call: () => this.callOf(callee, []), onKeyHeld: onStart };
    return Object.assign(work, { [DIRECT]: direct });
  }

  /** The same for a target's `check`, which writes nothing. */
  check(callee: Target, attempt: number, onStart?: () => void): Work<unknown> {
    return (tx, deadline) => {
      onStart?.();
      return this.run(callee, attempt, tx, deadline);
    };
  }

  /**
   * Runs a store's operation that calls the target. Under `skip`, it runs it again without the records that were
   * refused. The target always gets all that is left, so that no record is judged without the rest of its batch.
   */
  async untilAccepted<T>(operation: () => Promise<T>): Promise<T> {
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
    if (this.sender.onInvalid !== 'skip' || !isRefusal(error) || error.errors.length === 0) return false;
    const left = without(this.left, error.errors);
    if (left) this.left = left;
    return left !== undefined;
  }

  private async run(
    callee: Target,
    attempt: number,
    tx: unknown,
    deadline: Deadline,
    watch?: typeof requireTxUse,
  ): Promise<string | undefined> {
    const { identity, correlationId, jobId, onInvalid } = this.sender;
    const { left } = this;
    const given = builtInTargets.has(callee)
      ? new Array<JsonObject>(left.records.count).fill(PLACEHOLDER)
      : (left.records.takeObjects() as JsonObject[]);
    const isAllSkipped = given.length === 0 && left.rejected.length > 0;
    if (isAllSkipped && !builtInTargets.has(callee))
      return printResult({ receipt: undefined, rejected: left.rejected });
    const records = [...given];
    const { principal, context: hostContext } = callerOf(identity);
    const context = {
      tx,
      get json() {
        return left.records.json;
      },
      principal,
      context: hostContext,
      correlationId,
      attempt,
      jobId,
      onInvalid,
      [DIRECT]: this.callOf(callee, records),
      get signal() {
        return deadline.signal;
      },
    };
    const callTarget = async (): Promise<unknown> => callee(records, context);
    const write = watch && given.length > 0 ? () => watch(tx, callTarget) : callTarget;
    try {
      const value = await (this.around ? runAround(this.around, context, write) : write());
      return printResult({ receipt: isReceipt(value) ? printReceipt(value) : undefined, rejected: left.rejected });
    } catch (error) {
      throw isRefusal(error) ? pointIntoRequest(error, given, records, indexesOf(left)) : error;
    }
  }

  private callOf(callee: Target, given: readonly object[]): DirectCall {
    const { identity, onInvalid } = this.sender;
    return { callee, given, batch: this.left.records, principal: identity.principal, onInvalid };
  }
}

function isRefusal(error: unknown): error is EtlProblem {
  return error instanceof EtlProblem && error.errorCode === 'etl_invalid_record';
}

/** Gives the target's own outcome, so that a hook can neither lose a receipt nor commit a key without its rows. */
async function runAround(
  around: Around,
  context: TargetContext<unknown>,
  write: () => Promise<unknown>,
): Promise<unknown> {
  let written: Promise<unknown> | undefined;
  let isOver = false;
  try {
    await around(context, () => {
      if (written || isOver) return Promise.reject(new UsageError('around must call run once, before it returns'));
      written = write();
      // A hook that does not await it must not end the process.
      written.catch(() => {});
      return written;
    });
  } finally {
    isOver = true;
  }
  if (!written) throw new UsageError('around returned without calling run');
  return written;
}
