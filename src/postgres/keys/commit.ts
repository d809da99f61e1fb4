// The transaction of one request. If the work has a shortcut, that statement goes in the same round trip as the key and the
// COMMIT. Otherwise, or if the database refuses the shortcut, the key goes first, then the work runs, and then the COMMIT.
import type { Deadline } from '../../internal/deadline.js';
import { sqlStateOf } from '../../store/error-facts.js';
import { CommitInDoubtError, TargetFailureError } from '../../store/errors.js';
import type { NewKey, Work } from '../../store/key-store.js';
import type { Shortcut } from '../../store/shortcut.js';
import { isRefusedByDatabase, provesRollback } from '../driver/classify.js';
import type { Reply } from '../driver/driver.js';
import { BAD_SETTINGS, KEY_TAKEN } from '../sql/codes.js';
import { afterWork, OWN_ROLE, SAVEPOINT } from '../transaction/after-work.js';
import { BEGIN, COMMIT, type Connection } from '../transaction/connection.js';
import type { Database } from '../transaction/database.js';
import { addKey, type Commit } from './take-key.js';

/** Where a transaction runs, and until when. */
interface Place<Tx> {
  readonly db: Database<Tx>;
  readonly connection: Connection<Tx>;
  readonly deadline: Deadline;
}

export async function commitWithKey<Tx>(place: Place<Tx>, key: NewKey, work: Work<Tx>): Promise<Commit> {
  const { db, connection, deadline } = place;
  const shortcut = shortcutOf(db, work, key.hash);
  if (!shortcut) return runWithKey(place, key, work);

  // Only an error makes PostgreSQL skip the rest of a round trip. A write of no rows would not do in its place, since it
  // would still wait for the table's lock and fire the table's statement triggers.
  const { sql, values } = addKey(db, key, { timeoutMs: deadline.remainingMs, result: shortcut.result });
  const takeKey = { text: `SELECT ${sql} OR ${db.schema}.refuse_taken_key()`, values, isHot: true };
  try {
    const [, , reply] = await connection.send([BEGIN, takeKey, shortcut.statement, COMMIT], deadline);
    return { result: resultOf(shortcut, reply) };
  } catch (error) {
    if (sqlStateOf(error) === KEY_TAKEN) return 'key_taken';
    return runWithKey(place, key, afterShortcut(work, error));
  }
}

export async function commitWithoutKey<Tx>(place: Place<Tx>, work: Work<Tx>): Promise<string | undefined> {
  const { db, connection, deadline } = place;
  const limit = db.limitTime(deadline.remainingMs);
  const shortcut = shortcutOf(db, work, undefined);
  if (!shortcut) {
    await connection.send([BEGIN, db.beforeWork(limit)], deadline);
    const result = await connection.run(work, deadline);
    await commitApart(place);
    return result;
  }
  try {
    const [, , reply] = await connection.send([BEGIN, limit, shortcut.statement], deadline);
    await commitApart(place);
    return resultOf(shortcut, reply);
  } catch (error) {
    return commitWithoutKey(place, afterShortcut(work, error));
  }
}

/**
 * A dry run takes no shortcut and sends no COMMIT. In its place, it has PostgreSQL check the deferred constraints.
 * The transaction is rolled back when the connection is closed.
 */
export async function runWithoutCommit<Tx>(place: Place<Tx>, work: Work<Tx>): Promise<string | undefined> {
  const { db, connection, deadline } = place;
  await connection.send([BEGIN, db.beforeWork(db.limitTime(deadline.remainingMs))], deadline);
  const result = await connection.run(work, deadline);
  await connection.send([{ text: 'SET CONSTRAINTS ALL IMMEDIATE' }], deadline);
  return result;
}

/** A savepoint costs time, so only work that has turned out to make its transaction read-only runs again inside one. */
async function runWithKey<Tx>(place: Place<Tx>, key: NewKey, work: Work<Tx>, hasSavepoint = false): Promise<Commit> {
  const { db, connection, deadline } = place;
  const { sql, values } = addKey(db, key, { timeoutMs: deadline.remainingMs });
  const takeKey = db.beforeWork({ text: `SELECT ${OWN_ROLE}, ${sql}`, values, isHot: true });
  const [, taken] = await connection.send([BEGIN, takeKey, ...(hasSavepoint ? [SAVEPOINT] : [])], deadline);
  const row = taken?.rows[0] ?? [];
  if (row[2] !== 't') return 'key_taken';

  const result = await connection.run(work, deadline);
  const save = { text: `SELECT ${db.schema}.save_result($1, $2) IS NULL`, values: [key.hash, result], isHot: true };
  const open = { db, connection, role: row, hasSavepoint };
  try {
    if (result === undefined) await connection.send([COMMIT], deadline);
    else await afterWork(open, deadline, (first) => connection.send([...first, save, COMMIT], deadline));
    return { result };
  } catch (error) {
    if (sqlStateOf(error) !== BAD_SETTINGS || hasSavepoint) throw error;
    return runWithKey(place, key, work, true);
  }
}

/** Without a key, the COMMIT has a round trip of its own, so that any failure before it is known to have stored nothing. */
async function commitApart<Tx>({ connection, deadline }: Place<Tx>): Promise<void> {
  connection.check(deadline);
  try {
    await connection.send([COMMIT], deadline);
  } catch (error) {
    if (provesRollback(error) || (error instanceof TargetFailureError && !sqlStateOf(error))) throw error;
    throw new CommitInDoubtError('The database did not confirm the COMMIT', { cause: error });
  }
}

function shortcutOf<Tx>(db: Database<Tx>, work: Work<Tx>, keyHash: string | undefined): Shortcut | undefined {
  return work.shortcut?.({ schema: db.schema, keyHash, takesBinary: !!db.driver.takesBinary });
}

const resultOf = (shortcut: Shortcut, reply: Reply | undefined): string =>
  shortcut.result ?? (reply?.rows[0]?.[0] as string);

/** The same work without its shortcut, if the database has refused that. Any other error is thrown again. */
function afterShortcut<Tx>(work: Work<Tx>, error: unknown): Work<Tx> {
  if (error instanceof CommitInDoubtError || !isRefusedByDatabase(error)) throw error;
  return (tx, deadline) => work(tx, deadline, (error as Error).cause ?? error);
}
