import { processWide } from '../../internal/process-wide.js';
import { UsageError } from '../../internal/usage-error.js';
import type { Reply, Statement } from './driver.js';

/** Runs statements in a target's transaction, in order with its own queries, and stops at the first that fails. */
export type RunStatements = (statements: readonly Statement[]) => Promise<Reply[]>;

const runners = processWide('statement-runners', () => new WeakMap<object, RunStatements>());

export function offerStatements(tx: object, run: RunStatements): void {
  runners.set(tx, run);
}

/** The way to send the library's own statements through a `tx`, whichever PostgreSQL store has made it. */
export function statementsOf(tx: unknown): RunStatements {
  const run = runners.get(tx as object);
  if (run) return run;
  throw new UsageError(
    'tableTarget needs the tx that a PostgreSQL store gave to the target, as it is, and not a copy, a wrapper or a ' +
      'nested transaction. Inside a nested transaction, pass it the outer tx: its rows still belong to the nested one.',
  );
}

/** After a failure, PostgreSQL takes nothing else, so a ROLLBACK TO that undoes one comes first in its batch. */
export function undoesFailure(statements: readonly Statement[]): boolean {
  return statements[0]?.text.startsWith('ROLLBACK TO ') ?? false;
}
