// The transaction of one request. If the work has a shortcut, that statement and the key go in one round trip, which
// also commits. Otherwise, or if the database refuses the shortcut, the key goes first, then the work, then the COMMIT.
import { sqlStateOf } from '../../store/error-facts.js';
import { CommitInDoubtError, TargetFailureError } from '../../store/errors.js';
import type { KeyOutcome, NewKey, Work } from '../../store/key-store.js';
import type { KeyInsert, Shortcut } from '../../store/shortcut.js';
import { isRefusedByDatabase, provesRollback } from '../driver/classify.js';
import type { Reply, TextRow } from '../driver/driver.js';
import { BAD_SETTINGS, KEY_TAKEN } from '../sql/codes.js';
import { afterWork, SAVEPOINT } from '../transaction/after-work.js';
import { BEGIN, COMMIT } from '../transaction/connection.js';
import type { Checkout, Database } from '../transaction/database.js';
import type { KeyStatements } from './key-statements.js';
import { afterKeyTaken, toStoredKey } from './take-key.js';

interface KeyedCheckout<Tx> extends Checkout<Tx> {
  readonly keys: KeyStatements;
}

export function commitWithKey<Tx>(checkout: KeyedCheckout<Tx>, key: NewKey, work: Work<Tx>): Promise<KeyOutcome> {
  const shortcut = work.shortcut && shortcutOf(checkout.db, work, checkout.keys.insertOf(key));
  return shortcut ? sendWithKey(checkout, key, work, shortcut) : runWithKey(checkout, key, work);
}

async function sendWithKey<Tx>(
  checkout: KeyedCheckout<Tx>,
  key: NewKey,
  work: Work<Tx>,
  shortcut: Shortcut,
): Promise<KeyOutcome> {
  const { db, keys, connection, deadline } = checkout;
  // Only an error makes PostgreSQL skip the rest of a round trip. A write of no rows would not do in its place, since it
  // would still wait for the table's lock and fire the table's statement triggers.
  const statements =
    shortcut.result === undefined
      ? keys.reserveOrFail(key, deadline.remainingMs, connection.isBatchAtomic)
      : keys.addOrFail(key, deadline.remainingMs, shortcut.result, connection.isBatchAtomic);
  statements.push(shortcut.statement);
  try {
    const replies = await db.sendAndCommit(connection, statements, deadline);
    return toStoredKey(key, resultOf(shortcut, replies.at(-1)));
  } catch (error) {
    if (sqlStateOf(error) === KEY_TAKEN) return afterKeyTaken(checkout, key, () => commitWithKey(checkout, key, work));
    return runWithKey(checkout, key, afterShortcut(work, error));
  }
}

export async function commitWithoutKey<Tx>(checkout: Checkout<Tx>, work: Work<Tx>): Promise<string | undefined> {
  const { db, connection, deadline } = checkout;
  const shortcut = shortcutOf(db, work, undefined);
  if (!shortcut) return commitApart(checkout, await runWithoutKey(checkout, work));

  try {
    const [, , reply] = await connection.send(
      [BEGIN, db.limitTime(deadline.remainingMs), shortcut.statement],
      deadline,
    );
    // The COMMIT is inside the `try` because a deferred constraint may refuse the shortcut only then.
    return await commitApart(checkout, resultOf(shortcut, reply));
  } catch (error) {
    return commitApart(checkout, await runWithoutKey(checkout, afterShortcut(work, error)));
  }
}

/**
 * A dry run takes no shortcut and sends no COMMIT. In its place, it has PostgreSQL check the deferred constraints.
 * The transaction is rolled back when the connection is closed.
 */
export async function runWithoutCommit<Tx>(checkout: Checkout<Tx>, work: Work<Tx>): Promise<string | undefined> {
  const result = await runWithoutKey(checkout, work);
  await checkout.connection.send([{ text: 'SET CONSTRAINTS ALL IMMEDIATE' }], checkout.deadline);
  return result;
}

async function runWithKey<Tx>(checkout: KeyedCheckout<Tx>, key: NewKey, work: Work<Tx>): Promise<KeyOutcome> {
  const { db, keys, connection, deadline } = checkout;
  // A savepoint costs time, so the work gets one only once some target has left its settings in the store's way.
  const hasSavepoint = db.restoresSettings;
  const role = await beginWithKey(checkout, key, hasSavepoint);
  if (!role) return afterKeyTaken(checkout, key, () => commitWithKey(checkout, key, work));

  const result = await connection.run(work, deadline, { hasKey: true });
  const open = { db, connection, role, hasSavepoint };
  try {
    if (result === undefined) await connection.send([COMMIT], deadline);
    else
      await afterWork(open, deadline, (first) =>
        connection.send([...first, keys.saveResult(key, result), COMMIT], deadline),
      );
    return toStoredKey(key, result);
  } catch (error) {
    // Work that has made its transaction read-only must run again, inside a savepoint this time.
    if (sqlStateOf(error) === BAD_SETTINGS && db.restoresSettings && !hasSavepoint)
      return runWithKey(checkout, key, work);
    throw error;
  }
}

/** Opens the transaction and adds the key. It gives the row of `OWN_ROLE`, or `undefined` if the key is not free. */
async function beginWithKey<Tx>(
  { db, keys, connection, deadline }: KeyedCheckout<Tx>,
  key: NewKey,
  hasSavepoint: boolean,
): Promise<TextRow | undefined> {
  const { select, insert } = keys.add(key, deadline.remainingMs, connection.isBatchAtomic);
  const statements = [BEGIN, db.beforeWork(select)];
  if (insert) statements.push(insert);
  if (hasSavepoint) statements.push(SAVEPOINT);
  try {
    const [, selected, inserted] = await connection.send(statements, deadline);
    const row = selected?.rows[0];
    const isAdded = insert ? inserted?.command === 'INSERT 0 1' : row?.[2] === 't';
    return isAdded ? row : undefined;
  } catch (error) {
    if (sqlStateOf(error) === KEY_TAKEN) return undefined;
    throw error;
  }
}

/** Leaves the transaction open. */
async function runWithoutKey<Tx>(
  { db, connection, deadline }: Checkout<Tx>,
  work: Work<Tx>,
): Promise<string | undefined> {
  await connection.send([BEGIN, db.beforeWork(db.limitTime(deadline.remainingMs))], deadline);
  return connection.run(work, deadline);
}

/** Without a key, the COMMIT has a round trip of its own, so that any failure before it is known to have stored nothing. */
async function commitApart<Tx, Result>({ connection, deadline }: Checkout<Tx>, result: Result): Promise<Result> {
  connection.check(deadline);
  try {
    await connection.send([COMMIT], deadline);
    return result;
  } catch (error) {
    if (provesRollback(error) || (error instanceof TargetFailureError && !sqlStateOf(error))) throw error;
    throw new CommitInDoubtError('The database did not confirm the COMMIT', { cause: error });
  }
}

function shortcutOf<Tx>(db: Database<Tx>, work: Work<Tx>, key: KeyInsert | undefined): Shortcut | undefined {
  return work.shortcut?.({ schema: db.schema, key, takesBinary: !!db.driver.takesBinary });
}

const resultOf = (shortcut: Shortcut, reply: Reply | undefined): string =>
  shortcut.result ?? (reply?.rows[0]?.[0] as string);

/** The same work without its shortcut, if the database has refused that. Any other error is thrown again. */
function afterShortcut<Tx>(work: Work<Tx>, error: unknown): Work<Tx> {
  if (error instanceof CommitInDoubtError || !isRefusedByDatabase(error)) throw error;
  return (tx, deadline) => work(tx, deadline, (error as Error).cause ?? error);
}
