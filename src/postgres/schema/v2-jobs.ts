import { BY_INDEX } from './v2-keys.js';
import { turnsV2, WITH_OWNERS_RIGHTS } from './v2-turns.js';

export const jobsV2 = (s: string): string => tables(s) + turnsV2(s) + functions(s) + forVersion1(s);

const tables = (s: string): string => `
-- is_follower marks the jobs after the first of several that have committed together.
ALTER TABLE ${s}.jobs ADD skips_invalid boolean NOT NULL DEFAULT false, ADD is_follower boolean NOT NULL DEFAULT false,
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

const LEASE = `interval '5000 ms'`;

const functions = (s: string): string => `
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

-- Makes jobs RUNNING: the one that is named, or else the next in turn. A row of nulls asks the caller to call again.
CREATE FUNCTION ${s}.take_jobs(job_api text, token uuid, named_id uuid, in_order boolean, is_alone boolean,
  max_jobs integer, max_records integer) RETURNS SETOF ${s}.jobs LANGUAGE plpgsql ${BY_INDEX} SET enable_sort = off AS $etl$
DECLARE
  -- A claim that a database crash undoes is harmless, so its commit need not wait for the disk.
  ignored text := set_config('synchronous_commit', 'off', true);
  ids uuid[];
  line bytea;
BEGIN
  IF named_id IS NULL THEN
    ids := ${s}.take_turn(job_api, in_order, max_jobs, max_records);
    IF ids IS NULL THEN RETURN; END IF;
  ELSE
    -- IS TRUE leaves the primary key as the only index that fits.
    SELECT ARRAY[id], owner INTO ids, line FROM ${s}.jobs
    WHERE id = named_id AND (api = job_api AND status = 'PENDING' AND (is_alone OR crashes = 0)) IS TRUE;
    IF NOT FOUND THEN RETURN; END IF;
    IF in_order THEN
      IF NOT pg_try_advisory_xact_lock(${s}.line_lock(line)) THEN RETURN; END IF;
      IF named_id <> (SELECT id FROM ${s}.line_of(line, 1) LIMIT 1) THEN RETURN; END IF;
    END IF;
  END IF;

  RETURN QUERY
  UPDATE ${s}.jobs SET status = 'RUNNING', claim = token, attempts = attempts + 1, groupable = false,
    updated_at = clock_timestamp(), due_at = clock_timestamp() + ${LEASE}
  WHERE id = ANY (ids) AND (status = 'PENDING') IS TRUE RETURNING *;
  IF NOT FOUND THEN RETURN NEXT NULL; END IF;
END $etl$;

CREATE FUNCTION ${s}.finish_jobs(token uuid, ids uuid[], results jsonb) RETURNS text LANGUAGE plpgsql ${BY_INDEX} AS $etl$
DECLARE
  finished integer;
BEGIN
  UPDATE ${s}.jobs SET status = 'SUCCEEDED', claim = NULL, principal = NULL, context = NULL, payload = NULL, failure = NULL,
    result = results ->> (array_position(ids, id) - 1), is_follower = id <> ids[1],
    updated_at = clock_timestamp(), due_at = clock_timestamp()
  WHERE id = ANY (ids) AND claim = token;
  GET DIAGNOSTICS finished = ROW_COUNT;
  IF finished = cardinality(ids) THEN RETURN NULL; END IF;
  RAISE 'etl-contract: this job was cancelled or taken over, so its rows are rolled back' USING ERRCODE = 'ET002';
END $etl$;
`;

const forVersion1 = (s: string): string => `
-- A worker of version 1 knows neither order nor skipping. It may finish what it holds, but finds no more work.
CREATE OR REPLACE FUNCTION ${s}.queue_state(job_api text, OUT due boolean, OUT suspect_due boolean,
  OUT lease_ending boolean) LANGUAGE sql AS 'SELECT false, false, false';
CREATE OR REPLACE FUNCTION ${s}.claim_jobs(job_api text, token uuid, only_id uuid, suspect boolean, group_size integer)
RETURNS SETOF ${s}.jobs LANGUAGE plpgsql AS 'BEGIN END';
`;
