import type { KeyStore } from '../../store/key-store.js';
import { ago, microseconds, timeAt } from '../times.js';
import type { Database } from '../transaction/database.js';
import { commitWithKey, commitWithoutKey, runWithoutCommit } from './commit.js';
import { KeyStatements } from './key-statements.js';
import { readKey } from './take-key.js';

export function createKeyStore<Tx>(db: Database<Tx>): KeyStore<Tx> {
  const keys = new KeyStatements(db.schema);
  return {
    once: (key, work, deadline) =>
      db.use(deadline, (connection) => commitWithKey({ db, keys, connection, deadline }, key, work)),

    transact: (work, deadline) =>
      db.use(deadline, (connection) => commitWithoutKey({ db, connection, deadline }, work)),

    dryRun: (work, deadline) => db.use(deadline, (connection) => runWithoutCommit({ db, connection, deadline }, work)),

    findKey: (hash, deadline) =>
      db.use(deadline, async (connection) => {
        // Nearly every key is new, and to find that out takes less time than to read one.
        const find = keys.find(hash, deadline.remainingMs, connection.isBatchAtomic);
        const found = (await db.sendAndCommit(connection, find, deadline)).at(-1);
        return found?.rows.length ? (await readKey(db, connection, hash, false, deadline)).stored : undefined;
      }),

    async pruneKeys({ api, olderThanMs, limit, from = 0 }, deadline) {
      const [[count, reached] = []] = await db.rows(
        deadline,
        `WITH removed AS (
          DELETE FROM ${db.schema}.keys WHERE hash = ANY (ARRAY(
            SELECT hash FROM ${db.schema}.keys
            WHERE api = $1 AND NOT names_job AND created_at BETWEEN ${timeAt('$4')} AND ${ago('$2')}
            ORDER BY created_at LIMIT $3::text::integer FOR UPDATE SKIP LOCKED
          )) RETURNING created_at
        ) SELECT count(*), ${microseconds('max(created_at)')} FROM removed`,
        [api, String(olderThanMs), String(limit), String(from)],
      );
      return { count: Number(count), reached: Number(reached) };
    },
  };
}
