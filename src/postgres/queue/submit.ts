import type { Deadline } from '../../internal/deadline.js';
import type { NewJob } from '../../store/job-store.js';
import type { KeyOutcome } from '../../store/key-store.js';
import { addKeySql, addKeyValues } from '../keys/key-statements.js';
import { afterKeyTaken, toStoredKey } from '../keys/take-key.js';
import { BEGIN, COMMIT } from '../transaction/connection.js';
import type { Checkout, Database } from '../transaction/database.js';

/** Only jobs up to this size may join a group. `start_jobs` has the same limit for the payloads that it returns. */
const SMALL_JOB_BYTES = 65_536;

/** Stores the key and the job in one transaction. Without a `check`, that takes one round trip. */
export function submitJob<Tx>(db: Database<Tx>, job: NewJob<Tx>, deadline: Deadline): Promise<KeyOutcome> {
  return db.use(deadline, (connection) => commitJob({ db, connection, deadline }, job));
}

async function commitJob<Tx>(checkout: Checkout<Tx>, job: NewJob<Tx>): Promise<KeyOutcome> {
  const { db, connection, deadline } = checkout;
  const { id, key, owner, correlationId, principal, context, payload, recordCount, skipsInvalid, result, check } = job;
  const facts = [recordCount, payload.length <= SMALL_JOB_BYTES, skipsInvalid].map(String);
  const columns = [id, owner, correlationId, principal, context, payload, result, ...facts];

  const limit = db.limitTime(deadline.remainingMs);
  const insert = {
    text: `INSERT INTO ${db.schema}.jobs
        (key_hash, api, id, owner, correlation_id, principal, context, payload, result, record_count, groupable, skips_invalid)
        SELECT decode($2::text, 'hex'), $4::text, $8::text::uuid, decode($9::text, 'hex'), $10::text, $11::text, $12::text,
          $13::text, $14::text, $15::text::integer, $16::text::boolean, $17::text::boolean
        WHERE ${addKeySql(db.schema, true)} RETURNING true AS is_added`,
    values: [...addKeyValues(key), ...columns],
    isHot: true,
  };
  // The job is inserted before the check runs, so nothing that the check sets can affect it.
  const replies = await (check
    ? connection.send([BEGIN, db.beforeWork(limit), insert], deadline)
    : db.sendAndCommit(connection, [limit, insert], deadline));
  if (!replies.at(-1)?.rows.length) return afterKeyTaken(checkout, key, () => commitJob(checkout, job));
  if (check) {
    await connection.run(check, deadline);
    await connection.send([COMMIT], deadline);
  }
  return toStoredKey(key, undefined);
}
