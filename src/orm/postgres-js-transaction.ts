import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Gate } from './gate.js';
import type { OpenTransaction } from './orm.js';

type Body<Tx> = (open: OpenTransaction<Tx>) => Promise<void>;

/** Runs a transaction of postgres.js, be it through Drizzle, with the care that its way of ending one needs. */
export async function onPostgresJs<Tx>(
  gate: Gate,
  body: Body<Tx>,
  transact: (body: Body<Tx>) => Promise<unknown>,
): Promise<void> {
  let isCommitted = false;

  // Once a query has failed it does not commit, even if a ROLLBACK TO has undone that, as when a target has a savepoint
  // of its own. So then the commit is a statement, which leaves postgres.js an empty transaction to end.
  async function commit(open: OpenTransaction<Tx>): Promise<void> {
    if (!gate.failure) return;
    await open.query('COMMIT AND CHAIN', []);
    isCommitted = true;
  }

  // Version 3 would send its ROLLBACK even after the connection has closed, to whoever has it once it has reopened.
  async function rollBack(error: unknown): Promise<never> {
    await nextTurn();
    return gate.loss ? new Promise(() => {}) : Promise.reject(error);
  }

  try {
    await transact((open) =>
      body(open)
        .then(() => commit(open))
        .catch(rollBack),
    );
  } catch (error) {
    gate.lose(error);
    if (!isCommitted) throw error;
  }
}

/**
 * Runs `work` in the savepoint that `nest` opens. If it ends after its target has, postgres.js is never told, since
 * version 3 would send its ROLLBACK TO into whatever transaction the connection has by then.
 */
export function inSavepoint<Scope>(
  gate: Gate,
  nest: (work: (nested: Scope) => Promise<unknown>) => Promise<unknown>,
  work: (nested: Scope) => unknown,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    gate.admit();
    nest(async (nested) => {
      try {
        const result = work(nested);
        // As in postgres.js, a list of queries is run.
        return await (Array.isArray(result) ? Promise.all(result) : result);
      } finally {
        if (!gate.isOpen) await new Promise(() => reject(gate.refuseAsEnded()));
      }
    }).then(resolve, reject);
  });
}
