import { digestPayload, hashOnceKey } from '../idempotency/digest.js';
import { checkKey } from '../idempotency/key.js';
import { Deadline } from '../internal/deadline.js';
import { aBoolean, aDuration, anObject, anything, checkOptions } from '../internal/options.js';
import { TransientError } from '../internal/transient-error.js';
import { stringify } from '../json/stringify.js';
import { EtlProblem } from '../problems/problem.js';
import type { AsJson } from '../records/types.js';
import { sqlStateOf } from '../store/error-facts.js';
import { TargetFailureError } from '../store/errors.js';
import type { Work } from '../store/key-store.js';
import { aStore, type Store } from '../store/store.js';
import { newMark } from './mark.js';
import { requirePrincipal, toIdentity } from './principal.js';
import { toProblem } from './report.js';
import { type RetryOptions, resolveRetry } from './retry.js';
import { aName, DEFAULT_TIMEOUT_MS } from './settings.js';
import { parseValue, printReceipt } from './stored/result.js';
import { anAge, sweep } from './sweep.js';
import { type StoreSettings, useKeyStore } from './use-store.js';

interface ScopeOptions {
  /** Names the operation, such as `payments`. The same key under another scope is another key. */
  readonly scope: string;
  /** This limits the time in milliseconds, including retries. The default is 30,000. */
  readonly timeoutMs?: number;
  /** Says how often the transaction is tried if it meets a transient failure, such as a deadlock. */
  readonly retry?: RetryOptions;
}

/**
 * You must give either `principal` or `shared`, since a key that is shared by mistake gives one user's result to
 * another.
 */
type PrincipalOrShared =
  | {
      /** This id owns the key. If it is `null`, `undefined` or blank, `runOnce` rejects with the problem for a 401. */
      readonly principal: string | null | undefined;
      readonly shared?: false | undefined;
    }
  | {
      /** The key belongs to no principal, so anyone who gives the same key and input gets the same result. */
      readonly shared: true;
      readonly principal?: never;
    };

export type RunOnceOptions = OnceOptions & PrincipalOrShared;

interface OnceOptions extends ScopeOptions {
  /** The idempotency key is any string of 1 to 512 code points. */
  readonly key: string;
  /** This is what the key stands for, as bytes, text or a JSON value. The same key with other input is refused. */
  readonly input: unknown;
}

export interface PruneOnceOptions extends ScopeOptions {
  /** Keys that were committed more than this many milliseconds ago are removed. */
  readonly olderThanMs: number;
}

const scopeRules = { store: aStore, scope: aName, timeoutMs: aDuration, retry: anObject };

function settingsOf(
  caller: string,
  store: Store,
  { scope, timeoutMs = DEFAULT_TIMEOUT_MS, retry }: ScopeOptions,
): StoreSettings {
  // No API can have a tab in its name, so `api.prune` and `pruneOnce` never remove each other's keys.
  return { name: `once\t${scope}`, store, timeoutMs, retry: resolveRetry(caller, retry) };
}

/** Gives `undefined` for a shared key. */
function principalOf(options: PrincipalOrShared): string | undefined {
  const isShared = options.shared === true;
  if (isShared === 'principal' in options) {
    throw new TypeError(
      'runOnce: give either option "principal", the id that owns the key, or "shared: true" if everyone ' +
        'shares the keys and their results',
    );
  }
  return isShared ? undefined : requirePrincipal(toIdentity({ id: options.principal }));
}

/**
 * Runs `work` in a transaction, and commits it together with the key and its result, which must be JSON. A later call
 * with the same key gives that result without running `work`. If `work` throws, nothing is stored and you get its error.
 * A key that is in progress or reused, and a failure of the database, reject with an `EtlProblem`.
 */
export async function runOnce<Tx, Result>(
  store: Store<Tx>,
  options: RunOnceOptions,
  work: (tx: Tx, context: { readonly signal: AbortSignal; readonly attempt: number }) => Result,
): Promise<{ result: AsJson<Awaited<Result>>; replayed: boolean }> {
  const rules = { ...scopeRules, principal: anything, shared: aBoolean, key: anything, input: anything };
  checkOptions('runOnce', { ...options, store }, rules, ['store', 'scope']);
  const { scope, input } = options;
  if (input === undefined) throw new TypeError('runOnce: option "input" must be bytes, text or a JSON value');
  const settings = settingsOf('runOnce', store, options);
  const principal = principalOf(options);
  const hash = hashOnceKey(scope, principal, checkKey(options.key));
  const digest = digestPayload(typeof input === 'string' || input instanceof Uint8Array ? input : stringify(input));
  const key = { api: settings.name, hash, digest, mark: newMark(), response: '' };

  /** What the last attempt threw, unless that came from the database. */
  let ownError: unknown;
  function workOf(attempt: number): Work<Tx> {
    ownError = undefined;
    return async (tx, { signal }) => {
      try {
        const result = await work(tx, { signal, attempt });
        return result === undefined ? undefined : printReceipt(result);
      } catch (error) {
        if (!sqlStateOf(error)) ownError = error;
        throw error;
      }
    };
  }
  const outcome = await Deadline.within(settings.timeoutMs, (deadline) =>
    useKeyStore(settings, principal, deadline, (attempt) => store.once(key, workOf(attempt), deadline)),
  ).catch((error) => {
    // The work may have caught the database's error and thrown its own instead, which is then the one to pass on.
    if (error instanceof TargetFailureError) throw ownError ?? toProblem(error);
    throw error instanceof TransientError ? toProblem(error) : error;
  });

  if (outcome === 'in_progress') throw new EtlProblem('etl_idempotency_request_in_progress');
  if (outcome.digest !== digest) throw new EtlProblem('etl_idempotency_key_reused');
  return { result: parseValue(outcome.result) as AsJson<Awaited<Result>>, replayed: outcome.mark !== key.mark };
}

/**
 * Removes the keys that `runOnce` has stored under a scope, and counts them. A key that was removed can run its work
 * again.
 */
export async function pruneOnce(store: Store, options: PruneOnceOptions): Promise<{ keys: number }> {
  const rules = { ...scopeRules, olderThanMs: anAge };
  checkOptions('pruneOnce', { ...options, store }, rules, ['store', 'scope', 'olderThanMs']);
  const settings = settingsOf('pruneOnce', store, options);
  return { keys: await sweep(settings, options.olderThanMs, (step, deadline) => store.pruneKeys(step, deadline)) };
}
