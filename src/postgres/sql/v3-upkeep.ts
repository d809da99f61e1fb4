// What the store keeps true when jobs are requeued, pruned or deleted by hand.
import { BY_INDEX } from './v2-keys.js';
import { removeTurns, WITH_OWNERS_RIGHTS } from './v2-turns.js';

export const upkeepV3 = (s: string): string => orphanedKeys(s) + overtaking(s) + deletions(s) + tidying(s);

const orphanedKeys = (s: string): string => `
-- Until now, a job that was deleted by hand left its key behind.
DELETE FROM ${s}.keys WHERE names_job AND NOT EXISTS (SELECT FROM ${s}.jobs WHERE key_hash = hash);
`;

/** The statuses of a job that may yet write. */
const UNWRITTEN = `'{PENDING,RUNNING,FAILED}'::text[]`;

const overtaking = (s: string): string => `
-- When each principal submitted the newest of its jobs that have succeeded and since been deleted. A prune removes the
-- row unless that principal has an older job that may yet write.
CREATE TABLE ${s}.deleted_successes (
  submitted_at timestamptz NOT NULL,
  owner bytea PRIMARY KEY,
  api text COLLATE "C" NOT NULL
);

-- Jobs were pruned in the order in which they ended, failed ones too. So a job can have outlived a later success only if
-- it was requeued, which set failures and crashes back but not attempts. Such a job counts as overtaken.
INSERT INTO ${s}.deleted_successes (api, owner, submitted_at)
SELECT api, owner, max(created_at) FROM ${s}.jobs
WHERE status = ANY (${UNWRITTEN}) AND attempts > failures + crashes
  + (status = 'RUNNING' OR status = 'FAILED' AND failure_code <> 'etl_worker_attempts_exhausted')::integer
GROUP BY api, owner;

-- A FAILED job of this line is overtaken if it was submitted at or before the time that this gives.
CREATE FUNCTION ${s}.overtaken_until(line bytea) RETURNS timestamptz
LANGUAGE plpgsql STABLE ${WITH_OWNERS_RIGHTS} ${BY_INDEX} SET enable_sort = off AS $etl$
BEGIN
  RETURN greatest(
    (SELECT created_at FROM ${s}.jobs WHERE owner = line AND status = 'SUCCEEDED' ORDER BY created_at DESC LIMIT 1),
    (SELECT created_at FROM ${s}.jobs WHERE owner = line AND status = 'RUNNING' ORDER BY created_at DESC LIMIT 1),
    (SELECT submitted_at FROM ${s}.deleted_successes WHERE owner = line));
END $etl$;

-- Makes those of the jobs PENDING that are FAILED and may run again, and gives their ids.
CREATE FUNCTION ${s}.requeue_jobs(ids uuid[], even_if_overtaken boolean) RETURNS uuid[]
LANGUAGE plpgsql ${BY_INDEX} AS $etl$
DECLARE
  requeued uuid[];
BEGIN
  -- A job starts only under its line's lock. So a later job has either started, and the next statement sees that, or
  -- will find the requeued job ahead of it.
  PERFORM pg_advisory_xact_lock(${s}.line_lock(owner))
  FROM (SELECT DISTINCT owner FROM ${s}.jobs WHERE id = ANY (ids) ORDER BY owner) lines;
  WITH changed AS (
    UPDATE ${s}.jobs SET status = 'PENDING', failure_code = NULL, crashes = 0, failures = 0, failing_since = NULL,
      updated_at = clock_timestamp(), due_at = least(created_at, now())
    WHERE id = ANY (ids) AND (status = 'FAILED') IS TRUE
      AND (even_if_overtaken OR (created_at <= ${s}.overtaken_until(owner)) IS NOT TRUE)
    RETURNING id
  ) SELECT ARRAY(SELECT id FROM changed) INTO requeued;
  RETURN requeued;
END $etl$;
`;

const deletions = (s: string): string => `
-- Runs for a prune and for a DELETE by hand alike.
CREATE FUNCTION ${s}.forget_jobs() RETURNS trigger LANGUAGE plpgsql ${WITH_OWNERS_RIGHTS} ${BY_INDEX} AS $etl$
BEGIN
  IF TG_OP = 'TRUNCATE' THEN
    DELETE FROM ${s}.keys WHERE names_job;
    RETURN NULL;
  END IF;
  DELETE FROM ${s}.keys WHERE hash = ANY (ARRAY(SELECT key_hash FROM deleted));

  INSERT INTO ${s}.deleted_successes AS known (api, owner, submitted_at)
  SELECT api, owner, max(created_at) FROM deleted WHERE status = 'SUCCEEDED' GROUP BY api, owner ORDER BY owner
  ON CONFLICT (owner) DO UPDATE SET submitted_at = greatest(known.submitted_at, excluded.submitted_at);

  -- A deleted job may have held up others.
  INSERT INTO ${s}.turns (api, owner, due_at)
  SELECT api, owner, clock_timestamp() FROM deleted WHERE status IN ('PENDING', 'RUNNING') GROUP BY api, owner;
  RETURN NULL;
END $etl$;

CREATE TRIGGER on_delete AFTER DELETE ON ${s}.jobs REFERENCING OLD TABLE AS deleted EXECUTE FUNCTION ${s}.forget_jobs();
CREATE TRIGGER on_truncate AFTER TRUNCATE ON ${s}.jobs EXECUTE FUNCTION ${s}.forget_jobs();
ALTER TABLE ${s}.jobs ENABLE ALWAYS TRIGGER on_delete, ENABLE ALWAYS TRIGGER on_truncate;
`;

const tidying = (s: string): string => `
-- Removes what is kept about principals that no longer have a job which needs it.
CREATE FUNCTION ${s}.tidy_lines(job_api text) RETURNS void LANGUAGE plpgsql ${WITH_OWNERS_RIGHTS} ${BY_INDEX} AS $etl$
DECLARE
  line bytea;
BEGIN
  DELETE FROM ${s}.deleted_successes known WHERE api = job_api AND (
    SELECT true FROM ${s}.jobs
    WHERE owner = known.owner AND status = ANY (${UNWRITTEN}) AND created_at <= known.submitted_at LIMIT 1) IS NULL;

  FOR line IN SELECT DISTINCT owner FROM ${s}.turns WHERE api = job_api LOOP
    -- A submission that has not committed may count on a turn. It then holds this lock, so the line is read after it.
    CONTINUE WHEN NOT pg_try_advisory_xact_lock(${s}.turn_lock(line));
    ${removeTurns(s, 'line')}
      AND NOT EXISTS (SELECT FROM ${s}.line_of(line, 1));
  END LOOP;
END $etl$;
`;
