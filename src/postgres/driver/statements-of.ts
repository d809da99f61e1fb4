import { processWide } from '../../internal/process-wide.js';
import { UsageError } from '../../internal/usage-error.js';
import type { Reply, Statement } from './driver.js';

/** Runs statements in a target's transaction, and stops at the first that fails. */
export type RunStatements = (statements: readonly Statement[]) => Promise<Reply[]>;

/** `takesBinary` is that of the store's driver. */
type Use<T> = (run: RunStatements, takesBinary?: boolean) => Promise<T>;

/** Gives `use` the transaction to itself. The target's other queries wait, so that no savepoint of ours undoes them. */
type Lend = <T>(use: Use<T>) => Promise<T>;

const lenders = processWide('statement-lenders', () => new WeakMap<object, Lend>());

export function offerStatements(tx: object, lend: Lend): void {
  lenders.set(tx, lend);
}

/** The way to send the library's own statements through a `tx`, whichever PostgreSQL store has made it. */
export function withStatements<T>(tx: unknown, use: Use<T>): Promise<T> {
  const lend = lenders.get(tx as object);
  if (lend) return lend(use);
  throw new UsageError(
    'tableTarget needs the tx that a PostgreSQL store gave to the target, as it is, and not a copy, a wrapper or a ' +
      'nested transaction. Inside a nested transaction, pass it the outer tx: its rows still belong to the nested one.',
  );
}

/** After a failure, PostgreSQL takes nothing else, so a ROLLBACK TO that undoes one comes first in its batch. */
export function undoesFailure(statements: readonly Statement[]): boolean {
  return statements[0]?.text.startsWith('ROLLBACK TO ') ?? false;
}
