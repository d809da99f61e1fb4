import type { Deadline } from '../../internal/deadline.js';
import { sqlStateOf } from '../../store/error-facts.js';
import type { KeyOutcome, NewKey, StoredKey } from '../../store/key-store.js';
import type { Statement } from '../driver/driver.js';
import { KEY_TAKEN } from '../sql/codes.js';
import { OWN_ROLE } from '../transaction/after-work.js';
import type { Connection } from '../transaction/connection.js';
import type { Database } from '../transaction/database.js';

/** Limits the transaction's time, and locks and inserts the key. If the key is taken, it fails and so skips the rest. */
export function takeKey(db: Database, key: NewKey, namesJob: boolean, deadline: Deadline, result?: string): Statement {
  const { hash, digest, api, mark, response } = key;
  return {
    text: `SELECT ${OWN_ROLE}, ${db.schema}.insert_key($1::text::integer, $2, $3, $4, $5, $6, $7::text::boolean, $8)`,
    values: [String(deadline.remainingMs), hash, digest, api, mark, response, String(namesJob), result],
    isHot: true,
  };
}

/** Runs a transaction that starts with `takeKey` and gives its result, or finds out who has the key. */
export function underKey<Tx>(
  db: Database<Tx>,
  { hash, digest, mark, response }: NewKey,
  deadline: Deadline,
  transaction: (connection: Connection<Tx>) => Promise<string | undefined>,
): Promise<KeyOutcome> {
  return db.use(deadline, async (connection) => {
    for (;;) {
      try {
        return { digest, mark, response, result: await transaction(connection) };
      } catch (error) {
        if (sqlStateOf(error) !== KEY_TAKEN) throw error;
      }
      // A replay can lose the lock to another replay, so only the ledger can tell which this is.
      const { stored, hasEvicted } = await readKey(db, connection, hash, true, deadline);
      if (!hasEvicted) return stored ?? 'in_progress';
    }
  });
}

/** With `mayEvict`, a session that holds the key past its time limit is ended. */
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
