import { randomUUID } from 'node:crypto';
import type { Deadline } from '../../internal/deadline.js';
import type { Claim, ClaimRequest } from '../../store/job-queue.js';
import type { Statement } from '../driver/driver.js';
import { BEGIN, Connection } from '../transaction/connection.js';
import type { Database } from '../transaction/database.js';
import { PostgresClaim } from './claim.js';
import { commitAndHold, type Held, type Holder } from './hold.js';
import { arrayOf, CLAIMED_JOB } from './job-rows.js';

/** The connection is taken first, so that no claimed job ever waits for one. */
export async function claimJobs<Tx>(
  db: Database<Tx>,
  request: ClaimRequest,
  deadline: Deadline,
): Promise<Claim<Tx> | undefined> {
  const holder = { db, connection: await Connection.open(db.driver, deadline), token: randomUUID(), request };
  let held: Held | undefined;
  try {
    do held = await commitAndHold(holder, [BEGIN, db.limitTime(deadline.remainingMs), take(holder)], deadline);
    while (held?.jobs.length === 0);
    return held && new PostgresClaim(holder, held);
  } finally {
    if (!held?.jobs.length) await holder.connection.close(deadline);
  }
}

function take({ db, token, request }: Holder): Statement {
  const { api, isOrdered, jobId, isAlone, group, exceptOwners = [] } = request;
  const rules = [isOrdered, isAlone, group?.maxJobs ?? 1, group?.maxRecords ?? 0].map(String);
  return {
    text: `SELECT ${CLAIMED_JOB} FROM ${db.schema}.take_jobs($1::text, $2::text::uuid, $3::text::uuid, $4::text::text[],
      $5::text::boolean, $6::text::boolean, $7::text::integer, $8::text::integer) ORDER BY created_at, id`,
    values: [api, token, jobId, arrayOf(exceptOwners), ...rules],
    isHot: true,
  };
}
