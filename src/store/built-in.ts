// What passes between the core and a target that the library itself has made. All of it goes by the identity of the
// function, so none of it applies to a wrapper, a proxy or a copy.
import { processWide } from '../internal/process-wide.js';
import { EtlProblem, type InputError } from '../problems/problem.js';
import type { Records } from '../records/forms.js';
import type { OnInvalid } from '../records/types.js';

/** A call of `callee` by the core, with a batch that has passed every rule. */
export interface DirectCall {
  readonly callee: unknown;
  /** The array that the call got as its first argument. For a built-in target it holds only placeholders. */
  readonly given: readonly object[];
  readonly batch: Records;
  readonly principal: string | undefined;
  readonly onInvalid: OnInvalid;
}

/** Work that is nothing but one call, and whose result is that call's receipt as JSON. A store may make the call itself. */
export interface DirectWork {
  readonly callee: unknown;
  call(): DirectCall;
  /** For a store that does not run the work to call as soon as it holds the key. */
  onKeyHeld?(): void;
}

/** The member of a target's context that has the `DirectCall`, and of a `Work` that has the `DirectWork`. */
export const DIRECT: unique symbol = Symbol.for('etl-contract.direct');

export function directCallOf(context: object, callee: unknown, records: unknown): DirectCall | undefined {
  const call = (context as { [DIRECT]?: DirectCall })[DIRECT];
  return call?.callee === callee && call?.given === records ? call : undefined;
}

export function directWorkOf(work: object): DirectWork | undefined {
  return (work as { [DIRECT]?: DirectWork })[DIRECT];
}

/** What the core knows of a target that the library has made. */
export interface BuiltInTarget {
  /** It only adds a row for each record, so several jobs may share a transaction. */
  readonly onlyAppends: boolean;
  /** Whether what a row holds in the end depends on the order of the batches. */
  readonly mayOverwriteNewer: boolean;
  /** Readies a transaction for several jobs, and tells how to write them so that each fares as it would alone. */
  openGroup(tx: unknown, principal: string): Promise<'as_one_batch' | 'job_by_job'>;
}

/**
 * The built-in targets and their checks. The core makes no objects for these, since they read the batch of their
 * `DirectCall`. They are called even where skipping has left no record, and then only give their receipt of zeros.
 */
export const builtInTargets: WeakMap<object, BuiltInTarget> = processWide('built-in-targets', () => new WeakMap());

const blamedRecords = processWide('blamed-records', () => new WeakMap<object, readonly unknown[]>());

/** An `etl_invalid_record` whose pointers lead into `records`, which need not be those of the request. */
export function refuseRecords(records: readonly unknown[], errors: readonly InputError[], cause?: unknown): EtlProblem {
  const problem = new EtlProblem('etl_invalid_record', { errors, cause });
  blamedRecords.set(problem, [...records]);
  return problem;
}

export const recordsBlamedBy = (problem: EtlProblem): readonly unknown[] | undefined => blamedRecords.get(problem);
