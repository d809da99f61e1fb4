import { isObject, type OptionRule, rule } from '../internal/options.js';
import type { JobStore } from './job-store.js';
import type { KeyStore } from './key-store.js';

export interface Store<Tx = unknown> extends KeyStore<Tx> {
  /** Without it, an API serves only `/process`. */
  readonly jobs?: JobStore<Tx> | undefined;
  /**
   * How many operations can run at once, so that no principal is let take them all. Stores that share their
   * connections share this object.
   */
  readonly pool?: { readonly size: number } | undefined;
}

const keyOperations: readonly (keyof KeyStore)[] = ['once', 'transact', 'findKey', 'pruneKeys'];

export const aStore: OptionRule = rule(
  `a store, with ${keyOperations.join(', ')}`,
  (store) => isObject(store) && keyOperations.every((name) => typeof store[name] === 'function'),
);
