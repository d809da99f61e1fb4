// What comes of an attempt to take an idempotency key, and who has the key if it fails.
import type { Deadline } from '../../internal/deadline.js';
import type { KeyOutcome, NewKey, StoredKey } from '../../store/key-store.js';
import type { Connection } from '../transaction/connection.js';
import type { Checkout, Database } from '../transaction/database.js';

/** Gives what the ledger holds once a transaction has committed the key with this result. */
export const toStoredKey = ({ digest, mark, response }: NewKey, result: string | undefined): StoredKey => ({
  digest,
  mark,
  response,
  result,
});

/**
 * Call this when a transaction could not add its key. The ledger tells whether the key is committed or in progress. If its
 * holder had passed its time limit, the key is free now, and `tryAgain` is called.
 */
export async function afterKeyTaken(
  { db, connection, deadline }: Checkout<unknown>,
  { hash }: NewKey,
  tryAgain: () => Promise<KeyOutcome>,
): Promise<KeyOutcome> {
  const { stored, hasEvicted } = await readKey(db, connection, hash, true, deadline);
  return hasEvicted ? tryAgain() : (stored ?? 'in_progress');
}

/** With `mayEvict`, a session that holds the key past its time limit is ended, which frees the key. */
export async function readKey(
  db: Database,
  connection: Connection,
  hash: string,
  mayEvict: boolean,
  deadline: Deadline,
): Promise<{ stored: StoredKey | undefined; hasEvicted: boolean }> {
  const read = {
    text: `SELECT * FROM ${db.schema}.look_up_key($1, $2::text::boolean)`,
    values: [hash, String(mayEvict)],
    isHot: true,
  };
  const [rows] = await db.transactOn(connection, deadline, read);
  const [digest, mark, response, result, evicted] = rows?.[0] ?? [];
  const stored = digest
    ? { digest, mark: mark as string, response: response as string, result: result ?? undefined }
    : undefined;
  return { stored, hasEvicted: evicted === 't' };
}
