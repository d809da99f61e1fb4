import type { Deadline } from '../internal/deadline.js';
import { UsageError } from '../internal/usage-error.js';
import { joinElements, splitElements } from '../json/elements.js';
import type { JsonObject } from '../json/exact-number.js';
import { readJsonArray } from '../json/parse.js';
import { EtlProblem } from '../problems/problem.js';
import type { Batch } from '../records/batch.js';
import type { OnInvalid, Rejection } from '../records/types.js';
import { DIRECT, type DirectCall, type DirectWork } from '../store/built-in.js';
import type { Work } from '../store/key-store.js';
import { isReceipt } from '../store/receipt.js';
import type { Around, Target, TargetContext } from '../store/target.js';
import { pointIntoRequest, splitPointer } from './pointers.js';
import { callerOf, type Identity } from './principal.js';
import { printReceipt, printResult } from './result.js';
import { noticeUnusedTx } from './unused-tx.js';

/** Who sent a batch, and how. */
export interface Sender {
  readonly identity: Identity;
  readonly correlationId: string;
  readonly onInvalid: OnInvalid;
  readonly jobId?: string | undefined;
}

type Parsed = Pick<Batch, 'records' | 'json'>;

/** A checked batch on its way to the target, from a request or from a job. */
export class Delivery {
  /** The records that are left, as JSON text. */
  bytes: Uint8Array;
  rejected: readonly Rejection[];
  /** Records that no target has had yet. */
  private unused: Parsed | undefined;

  constructor(
    { bytes, rejected, records, json }: Pick<Batch, 'bytes' | 'rejected'> & Partial<Parsed>,
    private readonly sender: Sender,
    private readonly around: Around | undefined,
  ) {
    this.bytes = bytes;
    this.rejected = rejected;
    this.unused = records && json ? { records, json } : undefined;
  }

  /** One call of `callee`, as a store's work. `onStart` tells that the store holds the key. */
  work(callee: Target, attempt: number, onStart?: () => void): Work<unknown> {
    const work: Work<unknown> = (tx, deadline) => {
      onStart?.();
      return this.run(callee, attempt, tx, deadline, noticeUnusedTx);
    };
    if (this.around || this.rejected.length > 0) return work;
    const direct: DirectWork = { callee, call: () => this.callOf(callee), onKeyHeld: onStart };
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
   * Under `skip`, leaves out the records that a failure of the work points to, and gives whether to try again.
   * The target always gets all that is left, so that no record is judged without the rest of its batch.
   */
  skipRefused(error: unknown): boolean {
    if (this.sender.onInvalid !== 'skip' || !isRefusal(error) || error.errors.length === 0) return false;
    const elements = splitElements(this.bytes);
    const indexes = this.indexesInRequest(elements.length);
    const left = new Set(indexes);
    const named: Rejection[] = [];
    for (const { pointer, rule } of error.errors) {
      const index = splitPointer(pointer)?.[0];
      if (index !== undefined && left.delete(index)) named.push({ index, pointer, rule });
    }
    if (named.length === 0) return false;

    this.bytes = joinElements(elements.filter((_, at) => left.has(indexes[at] as number)));
    this.rejected = [...this.rejected, ...named].sort((a, b) => a.index - b.index);
    this.unused = undefined;
    return true;
  }

  private async run(
    callee: Target,
    attempt: number,
    tx: unknown,
    deadline: Deadline,
    watch?: typeof noticeUnusedTx,
  ): Promise<string | undefined> {
    const { identity, correlationId, jobId, onInvalid } = this.sender;
    const call = this.callOf(callee);
    // The target may change its records, so a later try gets fresh ones.
    this.unused = undefined;
    const records = [...call.records];
    const { principal, context: hostContext } = callerOf(identity);
    const context = {
      tx,
      json: call.json,
      principal,
      context: hostContext,
      correlationId,
      attempt,
      jobId,
      onInvalid,
      [DIRECT]: { ...call, records },
      get signal() {
        return deadline.signal;
      },
    };
    const callTarget = async (): Promise<unknown> => callee(records, context);
    const write = watch && call.records.length > 0 ? () => watch(callee, tx, callTarget) : callTarget;
    try {
      const value = await (this.around ? runAround(this.around, context, write) : write());
      return printResult({ receipt: isReceipt(value) ? printReceipt(value) : undefined, rejected: this.rejected });
    } catch (error) {
      throw isRefusal(error)
        ? pointIntoRequest(error, call.records, records, this.indexesInRequest(call.records.length))
        : error;
    }
  }

  private callOf(callee: Target): DirectCall {
    const { bytes, sender } = this;
    this.unused ??= parse(bytes);
    const { records, json } = this.unused;
    return { callee, records, json, bytes, principal: sender.identity.principal, onInvalid: sender.onInvalid };
  }

  private indexesInRequest(count: number): number[] {
    const gone = new Set(this.rejected.map(({ index }) => index));
    return Array.from({ length: count + gone.size }, (_, index) => index).filter((index) => !gone.has(index));
  }
}

function parse(bytes: Uint8Array): Parsed {
  const { elements, text } = readJsonArray(bytes);
  return { records: elements as JsonObject[], json: text };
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
