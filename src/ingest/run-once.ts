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
import { requirePrincipal, toIdentity } from './principal.js';
import { toProblem } from './report.js';
import { type RetryOptions, resolveRetry } from './retry.js';
import { aName, DEFAULT_TIMEOUT_MS } from './settings.js';
import { parseValue, printReceipt } from './stored/result.js';
import { anAge, sweep } from './sweep.js';
import { newMark, retryIfStillHeld, type StoreSettings, useStore } from './use-store.js';

interface ScopeOptions {
  /** Names the operation, as `name` does an API. */
  readonly scope: string;
  /** Default 30,000. */
  readonly timeoutMs?: number;
  readonly retry?: RetryOptions;
}

/** Whose key it is. One of the two options must say so, since a key that is shared by mistake gives away a result. */
type KeyScope =
  | {
      /** The caller who owns the key. A missing value is a 401. */
      readonly principal: string | null | undefined;
      readonly shared?: false | undefined;
    }
  | {
      /** All callers share their keys, and so their results. */
      readonly shared: true;
      readonly principal?: never;
    };

export type RunOnceOptions = OnceOptions & KeyScope;

interface OnceOptions extends ScopeOptions {
  /** Any string of 1 to 512 code points. */
  readonly key: string;
  /** What the key stands for: bytes, text or a JSON value. The same key with other input is refused. */
  readonly input: unknown;
}

export interface PruneOnceOptions extends ScopeOptions {
  readonly olderThanMs: number;
}

const scopeRules = { store: aStore, scope: aName, timeoutMs: aDuration, retry: anObject };

function settingsOf(
  caller: string,
  store: Store,
  { scope, timeoutMs = DEFAULT_TIMEOUT_MS, retry }: ScopeOptions,
): StoreSettings {
  // No API can have a tab in its name, so neither ever prunes the other's keys.
  return { name: `once\t${scope}`, store, timeoutMs, retry: resolveRetry(caller, retry) };
}

/** Gives `undefined` for a shared key. */
function principalOf(options: KeyScope): string | undefined {
  const isShared = options.shared === true;
  if (isShared === 'principal' in options) {
    throw new TypeError(
      'runOnce: give either option "principal", the caller who owns the key, or "shared: true" if all callers ' +
        'share their keys and results',
    );
  }
  return isShared ? undefined : requirePrincipal(toIdentity({ id: options.principal }));
}

/**
 * Commits `work`, its result and the key together, at most once. The result is JSON, and is the same on a replay.
 * The work's own errors come through. A key that is running or reused, and a database's failure, are an `EtlProblem`.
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
    useStore(settings, principal, deadline, async (attempt) =>
      retryIfStillHeld(await store.once(key, workOf(attempt), deadline), attempt),
    ),
  ).catch((error) => {
    // Work may catch the database's refusal, and throw its own in place of it.
    if (error instanceof TargetFailureError) throw ownError ?? toProblem(error);
    throw error instanceof TransientError ? toProblem(error) : error;
  });

  if (outcome === 'in_progress') throw new EtlProblem('etl_idempotency_request_in_progress');
  if (outcome.digest !== digest) throw new EtlProblem('etl_idempotency_key_reused');
  return { result: parseValue(outcome.result) as AsJson<Awaited<Result>>, replayed: outcome.mark !== key.mark };
}

/** Removes the keys that `runOnce` has stored under a scope, and counts them. A pruned key can run again. */
export async function pruneOnce(store: Store, options: PruneOnceOptions): Promise<{ keys: number }> {
  const rules = { ...scopeRules, olderThanMs: anAge };
  checkOptions('pruneOnce', { ...options, store }, rules, ['store', 'scope', 'olderThanMs']);
  const settings = settingsOf('pruneOnce', store, options);
  return { keys: await sweep(settings, options.olderThanMs, (step, deadline) => store.pruneKeys(step, deadline)) };
}
