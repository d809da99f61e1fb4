// Finds the guard of a `tx`. This lookup cannot be an argument: a host's target or `around` stands between the store and
// the library's own code, and passes on nothing but `tx`. Nor can it be a visible member of `tx`, which may be an ORM's object.
import { hiddenField } from '../internal/hidden-field.js';
import { processWide } from '../internal/process-wide.js';
import { UsageError } from '../internal/usage-error.js';
import type { Statement } from './shortcut.js';

/** Values as PostgreSQL prints them, untouched by the type parsers of the host's pool. */
export type TextRow = readonly (string | null)[];

/** The answer to one statement. */
export interface Reply {
  /** PostgreSQL's command tag. It is empty where an ORM hides it. */
  readonly command: string;
  readonly rows: readonly TextRow[];
}

/** Runs statements in order, and stops at the first that fails. */
export type RunStatements = (statements: readonly Statement[]) => Promise<Reply[]>;

/** `takesBinary` says whether parameters may also have other types than text, and be in binary. */
export type UseStatements<T> = (run: RunStatements, takesBinary: boolean) => Promise<T>;

/** What the rest of the library needs of the guard of a `tx`. */
export interface TxGuard {
  queryCount: number;
  withStatements<T>(use: UseStatements<T>): Promise<T>;
}

const guards = processWide('tx-guards', hiddenField<TxGuard>);

export function registerGuard(tx: object, guard: TxGuard): void {
  guards.set(tx, guard);
}

/** How many queries were sent through `tx`, or `undefined` if its store does not count them. */
export function queryCountOf(tx: unknown): number | undefined {
  return guards.get(tx)?.queryCount;
}

/**
 * Lets `use` send the library's own statements in the transaction of `tx`. The target's other queries wait meanwhile, so
 * that a rollback to one of the library's savepoints cannot undo them.
 */
export function withStatements<T>(tx: unknown, use: UseStatements<T>): Promise<T> {
  const guard = guards.get(tx);
  if (guard) return guard.withStatements(use);
  throw new UsageError(
    'tableTarget needs the tx that a PostgreSQL store gave to the target, as it is, and not a copy, a wrapper or a ' +
      'nested transaction. Inside a nested transaction, pass it the outer tx: its rows still belong to the nested one.',
  );
}

/** Sends a statement of the store itself while a work runs, and gives its first row. It is not counted as a query of the target. */
export async function askForStore(tx: unknown, statement: Statement): Promise<TextRow> {
  const guard = guards.get(tx) as TxGuard;
  guard.queryCount--;
  const [reply] = await guard.withStatements((run) => run([statement]));
  return reply?.rows[0] ?? [];
}
