// A transaction of postgres.js, whether the host uses it directly or through Drizzle.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Guard } from '../../postgres/driver/guard.js';
import { detailOf } from '../../store/error-facts.js';
import type { RunStatements } from '../../store/tx-lookup.js';
import { ANY_STATEMENT } from '../core/check-transaction.js';
import { oneByOne } from '../core/one-by-one.js';
import type { Body } from '../core/transaction.js';
import type { Scope } from './queries.js';

const TEXT_OID = 25;
const COPY_POLL_MS = 20;

/** Call this before `guardScope` changes the scope. A client with `prepare: false` overrules `shouldPrepare`. */
export function sendOnPostgresJs(
  scope: Scope,
  shouldPrepare: (text: string, isHot: boolean) => boolean,
): RunStatements {
  const unsafe = scope.unsafe as (text: string, values: unknown[], options: object) => Promise<object[]>;
  const asText = (value: string | null): unknown => scope.typed?.(value, TEXT_OID);
  return oneByOne((text, values, isHot) => unsafe(text, values.map(asText), { prepare: shouldPrepare(text, isHot) }));
}

/** Runs `body` in the transaction that `begin` opens, and works around three ways in which postgres.js ends one wrongly. */
export async function endWithCare<Tx>(
  guard: Guard,
  body: Body<Tx>,
  begin: (callback: Body<Tx>) => Promise<unknown>,
): Promise<void> {
  let isCommitted = false;

  // Once a query has failed, postgres.js does not commit, even if a ROLLBACK TO has undone the failure. So in that case the
  // commit is sent as a statement, which leaves postgres.js an empty transaction to end.
  async function commit(send: RunStatements): Promise<void> {
    if (!guard.hasEverFailed) return;
    await send([{ text: 'COMMIT AND CHAIN' }]);
    isCommitted = true;
  }

  // Version 3 would send its ROLLBACK even after the connection has closed, into the transaction of whoever has that
  // connection once it has reopened. So after a loss the callback never settles. The wait lets a socket that has ended
  // report its close. `setImmediate` comes just before that, and a query at that moment blocks the connection for good.
  async function rollBack(error: unknown, send: RunStatements): Promise<never> {
    await sleep(0);
    while (guard.hasAdmitted && !guard.loss && (await isCopying(send))) await sleep(COPY_POLL_MS);
    return guard.loss ? new Promise(() => {}) : Promise.reject(error);
  }

  // Version 3 refuses every statement during a COPY, even its own ROLLBACK, and would then leave the transaction open.
  async function isCopying(send: RunStatements): Promise<boolean> {
    try {
      await send([ANY_STATEMENT]);
      return false;
    } catch (error) {
      return detailOf(error, 'code') === 'COPY_IN_PROGRESS';
    } finally {
      await sleep(0);
    }
  }

  try {
    await begin((open) =>
      body(open)
        .then(() => commit(open.send))
        .catch((error) => rollBack(error, open.send)),
    );
  } catch (error) {
    guard.lose(error);
    if (!isCommitted) throw error;
  }
}
