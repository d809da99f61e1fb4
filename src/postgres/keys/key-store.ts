import type { Deadline } from '../../internal/deadline.js';
import { sqlStateOf } from '../../store/error-facts.js';
import { CommitInDoubtError, TargetFailureError } from '../../store/errors.js';
import type { KeyStore, NewKey, Work } from '../../store/key-store.js';
import { isRefusedByDatabase, provesRollback } from '../driver/classify.js';
import { BAD_SETTINGS, KEY_TAKEN } from '../sql/codes.js';
import { ago, microseconds, timeAt } from '../times.js';
import { afterWork, SAVEPOINT } from '../transaction/after-work.js';
import { BEGIN, COMMIT, type Connection } from '../transaction/connection.js';
import type { Database } from '../transaction/database.js';
import { readKey, takeKey, underKey } from './take-key.js';

export function createKeyStore<Tx>(db: Database<Tx>): KeyStore<Tx> {
  /** Savepoints are costly, so they are used only once some work has made its transaction read-only. */
  let needsSavepoint = false;

  async function commitWithKey(
    connection: Connection<Tx>,
    key: NewKey,
    work: Work<Tx>,
    deadline: Deadline,
  ): Promise<string | undefined> {
    const hasSavepoint = needsSavepoint;
    const take = db.beforeWork(takeKey(db, key, false, deadline));
    const [, taken] = await connection.send([BEGIN, take, ...(hasSavepoint ? [SAVEPOINT] : [])], deadline);
    const result = await connection.run(work, deadline);
    const save = { text: `SELECT ${db.schema}.save_result($1, $2)`, values: [key.hash, result], isHot: true };
    const open = { db, connection, role: taken?.rows[0] ?? [], hasSavepoint };
    try {
      if (result === undefined) await connection.send([COMMIT], deadline);
      else await afterWork(open, deadline, (first) => connection.send([...first, save, COMMIT], deadline));
      return result;
    } catch (error) {
      if (sqlStateOf(error) !== BAD_SETTINGS || hasSavepoint) throw error;
      needsSavepoint = true;
      return commitWithKey(connection, key, work, deadline);
    }
  }

  /** Commits the work by its shortcut. If it has none, or the database refuses that, `inFull` runs the work itself. */
  async function commit(
    connection: Connection<Tx>,
    key: NewKey | undefined,
    work: Work<Tx>,
    deadline: Deadline,
    inFull: (work: Work<Tx>) => Promise<string | undefined>,
  ): Promise<string | undefined> {
    const shortcut = work.shortcut?.({ schema: db.schema, keyHash: key?.hash, takesBinary: !!db.driver.takesBinary });
    if (!shortcut) return inFull(work);
    const { statement, result } = shortcut;
    const first = key ? takeKey(db, key, false, deadline, result) : db.limitTime(deadline.remainingMs);
    try {
      const [, , reply] = await connection.send([BEGIN, first, statement, ...(key ? [COMMIT] : [])], deadline);
      if (!key) await commitWithoutKey(connection, deadline);
      return result ?? (reply?.rows[0]?.[0] as string);
    } catch (error) {
      if (error instanceof CommitInDoubtError || sqlStateOf(error) === KEY_TAKEN || !isRefusedByDatabase(error))
        throw error;
      return inFull((tx, limit) => work(tx, limit, (error as Error).cause ?? error));
    }
  }

  return {
    once: (key, work, deadline) =>
      underKey(db, key, deadline, (connection) =>
        commit(connection, key, work, deadline, (full) => commitWithKey(connection, key, full, deadline)),
      ),

    transact: (work, deadline) =>
      db.use(deadline, (connection) =>
        commit(connection, undefined, work, deadline, async (full) => {
          await connection.send([BEGIN, db.beforeWork(db.limitTime(deadline.remainingMs))], deadline);
          const result = await connection.run(full, deadline);
          await commitWithoutKey(connection, deadline);
          return result;
        }),
      ),

    findKey: (hash, deadline) =>
      db.use(deadline, async (connection) => (await readKey(db, connection, hash, false, deadline)).stored),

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

/** The COMMIT goes apart, so that a failure before it is known to have stored nothing. */
async function commitWithoutKey(connection: Connection, deadline: Deadline): Promise<void> {
  connection.check(deadline);
  try {
    await connection.send([COMMIT], deadline);
  } catch (error) {
    if (provesRollback(error) || (error instanceof TargetFailureError && !sqlStateOf(error))) throw error;
    throw new CommitInDoubtError('The database did not confirm the COMMIT', { cause: error });
  }
}
