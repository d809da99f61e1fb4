import type { Deadline } from '../../internal/deadline.js';
import type { NewJob } from '../../store/job-store.js';
import type { KeyOutcome } from '../../store/key-store.js';
import { takeKey, underKey } from '../keys/take-key.js';
import { BEGIN, COMMIT } from '../transaction/connection.js';
import type { Database } from '../transaction/database.js';

/** Jobs up to this size may be claimed in groups. */
const SMALL_JOB_BYTES = 65_536;

export function submitJob<Tx>(db: Database<Tx>, job: NewJob<Tx>, deadline: Deadline): Promise<KeyOutcome> {
  const { id, key, owner, correlationId, principal, context, payload, recordCount, skipsInvalid, result, check } = job;
  const facts = [recordCount, payload.length <= SMALL_JOB_BYTES, skipsInvalid].map(String);
  const insert = {
    text: `INSERT INTO ${db.schema}.jobs
      (id, api, owner, key_hash, correlation_id, principal, context, payload, result, record_count, groupable, skips_invalid)
      VALUES ($1::text::uuid, $2::text, decode($3::text, 'hex'), decode($4::text, 'hex'), $5::text, $6::text, $7::text,
        $8::text, $9::text, $10::text::integer, $11::text::boolean, $12::text::boolean)`,
    values: [id, key.api, owner, key.hash, correlationId, principal, context, payload, result, ...facts],
    isHot: true,
  };
  return underKey(db, key, deadline, async (connection) => {
    // The job is inserted before the check runs, so nothing that the check sets can affect it.
    const take = takeKey(db, key, true, deadline);
    const opening = [BEGIN, check ? db.beforeWork(take) : take, insert];
    if (check) {
      await connection.send(opening, deadline);
      await connection.run(check, deadline);
    }
    await connection.send(check ? [COMMIT] : [...opening, COMMIT], deadline);
    return undefined;
  });
}
