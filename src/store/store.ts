import { isObject, type OptionRule, rule } from '../internal/options.js';
import type { JobStore } from './job-store.js';
import type { KeyStore } from './key-store.js';

/** A store keeps keys, and optionally jobs, in the same transactions as your rows. `Tx` is what a target writes through. */
export interface Store<Tx = unknown> extends KeyStore<Tx> {
  /** If a store has no `jobs`, its API serves only `/process`. */
  readonly jobs?: JobStore<Tx> | undefined;
  /**
   * Says how many operations can run at once, so that the API can keep one principal from taking all the connections.
   * Stores that share their connections must share this object.
   */
  readonly pool?: { readonly size: number } | undefined;
}

const keyOperations: readonly (keyof KeyStore)[] = ['once', 'transact', 'findKey', 'pruneKeys'];

export const aStore: OptionRule = rule(
  `a store, with ${keyOperations.join(', ')}`,
  (store) => isObject(store) && keyOperations.every((name) => typeof store[name] === 'function'),
);
