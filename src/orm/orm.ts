import type { Gate } from './gate.js';

/** A row as the ORM gives it, with its columns in order. */
export type OrmRow = object;

export interface OpenTransaction<Tx> {
  /** For the target. Its queries pass the gate. */
  readonly tx: Tx;
  /** For the store's own statements, which do not. Parameters are `$1`, `$2` and so on. `isHot` is as in `Statement`. */
  query(text: string, values: (string | null)[], isHot?: boolean): PromiseLike<readonly OrmRow[]>;
  /** Set where the ORM sends queries in the order in which they were made, however many wait. */
  readonly keepsOrder?: boolean;
}

/**
 * All that differs between the ORMs: runs `body` in the ORM's own transaction, at READ COMMITTED. It commits if `body`
 * resolves and rolls back if it rejects.
 */
export type Transact<Tx> = (gate: Gate, body: (open: OpenTransaction<Tx>) => Promise<void>) => PromiseLike<unknown>;

/** What the callback of a transaction method gets. Of several overloads, TypeScript reads the last. */
export type CallbackArgument<Callback> = Callback extends (tx: infer Tx) => unknown ? Tx : never;

/** Marks the store's own statements, where they take the same way through the ORM as those of the target. */
export const OWN_MARK = '/* etl-contract */';
