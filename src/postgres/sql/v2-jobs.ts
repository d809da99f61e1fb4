import { claimsV2, LEASE } from './v2-claims.js';
import { BY_INDEX } from './v2-keys.js';
import { takeTurnV2 } from './v2-take-turn.js';
import { turnsV2, WITH_OWNERS_RIGHTS } from './v2-turns.js';

export const jobsV2 = (s: string): string =>
  tables(s) + turnsV2(s) + takeTurnV2(s) + claimsV2(s) + polls(s) + forVersion1(s);

const tables = (s: string): string => `
-- is_mid_turn marks a job whose success was not the end of its principal's turn.
ALTER TABLE ${s}.jobs ADD skips_invalid boolean NOT NULL DEFAULT false, ADD is_mid_turn boolean NOT NULL DEFAULT false,
  ADD result text, ADD failure text;
CREATE INDEX jobs_by_age ON ${s}.jobs (api, status, created_at, id);
CREATE INDEX jobs_pending ON ${s}.jobs (owner, due_at) WHERE status = 'PENDING' AND crashes = 0;
ALTER INDEX ${s}.jobs_suspect RENAME TO jobs_crashed;

-- Names the one worker that may stop its other work to run the jobs that have crashed.
CREATE TABLE ${s}.recovery_lease (
  is_only_row boolean PRIMARY KEY DEFAULT true,
  holder uuid NOT NULL,
  ends_at timestamptz NOT NULL
);
`;

const polls = (s: string): string => `
CREATE FUNCTION ${s}.poll_queue(job_api text, in_order boolean, OUT due boolean, OUT crashed_id uuid,
  OUT lease_ending boolean) LANGUAGE plpgsql STABLE ${WITH_OWNERS_RIGHTS} ${BY_INDEX} SET lock_timeout = '5s' AS $etl$
BEGIN
  due := EXISTS (SELECT FROM ${s}.turns WHERE api = job_api AND due_at <= now());
  SELECT id INTO crashed_id FROM ${s}.jobs job
  WHERE api = job_api AND status = 'PENDING' AND crashes > 0 AND due_at <= now()
    AND (NOT in_order OR id = (SELECT head.id FROM ${s}.line_of(job.owner, 1) head LIMIT 1))
  ORDER BY due_at LIMIT 1;
  lease_ending := EXISTS (SELECT FROM ${s}.jobs WHERE api = job_api AND status = 'RUNNING' AND due_at <= now() + ${LEASE} / 2);
END $etl$;

CREATE FUNCTION ${s}.lease_recovery(asker uuid, lease_ms integer) RETURNS boolean
LANGUAGE plpgsql ${WITH_OWNERS_RIGHTS} AS $etl$
BEGIN
  INSERT INTO ${s}.recovery_lease AS lease (holder, ends_at) VALUES (asker, clock_timestamp() + lease_ms * interval '1 ms')
  ON CONFLICT (is_only_row) DO UPDATE SET holder = asker, ends_at = excluded.ends_at
  WHERE lease.holder = asker OR lease.ends_at <= clock_timestamp();
  RETURN FOUND;
END $etl$;
`;

const forVersion1 = (s: string): string => `
-- A worker of version 1 knows neither order nor skipping. It may finish what it holds, but finds no more work.
-- A function that is replaced must keep the names of its parameters.
CREATE OR REPLACE FUNCTION ${s}.queue_state(job_api text, OUT due boolean, OUT suspect_due boolean,
  OUT lease_ending boolean) LANGUAGE sql AS 'SELECT false, false, false';
CREATE OR REPLACE FUNCTION ${s}.claim_jobs(job_api text, token uuid, only_id uuid, suspect boolean, group_size integer)
RETURNS SETOF ${s}.jobs LANGUAGE plpgsql AS 'BEGIN END';
`;
