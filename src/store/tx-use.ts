import { processWide } from '../internal/process-wide.js';

/** Kept by a store that sees the queries on its `tx`. */
export interface TxUse {
  readonly queryCount: number;
}

export const txUses: WeakMap<object, TxUse> = processWide('tx-uses', () => new WeakMap());
