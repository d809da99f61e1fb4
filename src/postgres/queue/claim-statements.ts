// The statements that start and end the groups of a claim. schema.sql has the functions that they call.

import type { ClaimedJob, ClaimRequest, Verdict } from '../../store/job-queue.js';
import type { Statement } from '../driver/driver.js';
import type { HeldGroup, Holder } from './hold.js';
import { arrayOf, idsOf, type StartedJob } from './job-rows.js';

/** Starts the job that the request names, or else the next group of the line that has waited longest. */
export function startFirstGroup(holder: Holder): Statement {
  const { api, isOrdered, jobId, isAlone, exceptOwners = [], exceptLoads = false } = holder.request;
  const { schema } = holder.db;
  const values = [api, arrayOf(exceptOwners), String(isOrdered)];
  const queue = '$2::text, $3::text::text[], $4::text::boolean';
  if (jobId) {
    const pick = `${schema}.pick_named_job(${queue}, $5::text::uuid, $6::text::boolean)`;
    return start(holder, pick, [...values, jobId, String(isAlone)], false);
  }
  const pick = `${schema}.pick_jobs(${queue}, $5::text::boolean, $6::text::timestamptz, $7::text::integer, $8::text::integer)`;
  return start(holder, pick, [...values, String(exceptLoads), ...searchLimits(holder.request)], true);
}

/** Makes the jobs SUCCEEDED. With `claimStart`, it also starts the claim's next group, if one may follow. */
export function finishGroup(
  holder: Holder,
  { jobs, last }: HeldGroup,
  results: readonly (string | undefined)[],
  claimStart: string | undefined,
): Statement {
  const { db, request } = holder;
  const { line, createdAt } = last as StartedJob;
  const finish = `CASE WHEN ${db.schema}.finish_jobs($1::text::uuid, $2::text::uuid[], $3::text::jsonb)
    THEN ${db.schema}.continue_claim($4::text, decode($5::text, 'hex'), $6::text::timestamptz, $7::text::timestamptz,
      $8::text::boolean, $9::text::timestamptz, $10::text::integer, $11::text::integer) END`;
  const next = [request.api, line, createdAt, claimStart, String(request.isOrdered), ...searchLimits(request)];
  return start(holder, finish, [idsOf(jobs), JSON.stringify(results), ...next], false);
}

/**
 * `pick` is SQL that returns the ids of the jobs to start. The claim's token is $1, and `values` follow it. Looking ahead
 * spares a job with none behind it a round trip. To do it for each job of a long line would cost more than it saves.
 */
function start(
  { db, token }: Holder,
  pick: string,
  values: readonly (string | undefined)[],
  looksAhead: boolean,
): Statement {
  return {
    text: `SELECT * FROM ${db.schema}.start_jobs($1::text::uuid, ${pick}, ${looksAhead})`,
    values: [token, ...values],
    isHot: true,
  };
}

const searchLimits = ({ bookmark = '-infinity', group }: ClaimRequest): string[] =>
  [bookmark, group?.maxJobs ?? 1, group?.maxRecords ?? 0].map(String);

/** Returns a row for each of the jobs that the claim still had. */
export function recordVerdict(holder: Holder, jobs: readonly ClaimedJob[], verdict: Verdict): Statement {
  return release(holder, 'id = ANY ($2::text::uuid[])', idsOf(jobs), verdict);
}

/** Hands back whatever else is RUNNING under the claim's token. */
export function handBackSuccessor(holder: Holder): Statement {
  return release(holder, `api = $2::text AND status = 'RUNNING'`, holder.request.api, { kind: 'hand_back' });
}

/** `condition` is SQL in which $2 is `value`. */
function release({ db, token }: Holder, condition: string, value: string, verdict: Verdict): Statement {
  const [changes, ...values] = changesFor(verdict);
  return {
    text: `UPDATE ${db.schema}.jobs SET claim_token = NULL, updated_at = clock_timestamp(), ${changes}
      WHERE claim_token = $1::text::uuid AND ${condition} RETURNING status`,
    values: [token, value, ...values],
  };
}

function changesFor(verdict: Verdict): [sql: string, ...values: string[]] {
  switch (verdict.kind) {
    case 'fail':
      return [
        `status = 'FAILED', failure = $3::text, failure_code = $4::text, due_at = clock_timestamp()`,
        verdict.failure,
        verdict.failureCode,
      ];
    case 'retry':
      return [
        `status = 'PENDING', failure = $3::text, failures = failures + 1, failing_since = coalesce(failing_since, now()),
          due_at = now() + $4::text::float8 * interval '1 ms'`,
        verdict.failure,
        String(verdict.delayMs),
      ];
    case 'hand_back':
      return [`status = 'PENDING', attempts = attempts - 1, due_at = least(created_at, now())`];
  }
}
