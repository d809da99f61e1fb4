// Taking an idempotency key, and finding out who has it if that fails.
import type { Deadline } from '../../internal/deadline.js';
import type { KeyOutcome, NewKey, StoredKey } from '../../store/key-store.js';
import type { Connection } from '../transaction/connection.js';
import type { Database } from '../transaction/database.js';

/** What a transaction has committed with its key, or that it has stored nothing because the key was not free. */
export type Commit = { readonly result: string | undefined } | 'key_taken';

/** Runs a transaction that starts by adding the key. If the key is not free, the ledger tells whether it is committed. */
export function underKey<Tx>(
  db: Database<Tx>,
  { hash, digest, mark, response }: NewKey,
  deadline: Deadline,
  transaction: (connection: Connection<Tx>) => Promise<Commit>,
): Promise<KeyOutcome> {
  return db.use(deadline, async (connection) => {
    for (;;) {
      const commit = await transaction(connection);
      if (commit !== 'key_taken') return { digest, mark, response, result: commit.result };
      const { stored, hasEvicted } = await readKey(db, connection, hash, true, deadline);
      if (!hasEvicted) return stored ?? 'in_progress';
    }
  });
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
