-- Until now, a job that was deleted by hand left its key behind.
DELETE FROM @schema@.keys WHERE names_job AND NOT EXISTS (SELECT FROM @schema@.jobs WHERE key_hash = hash);

-- When each principal submitted the newest of its jobs that have succeeded and since been deleted. A prune removes the
-- row unless that principal has an older job that may yet write.
CREATE TABLE @schema@.deleted_successes (
  submitted_at timestamptz NOT NULL,
  owner bytea PRIMARY KEY,
  api text COLLATE "C" NOT NULL
);

-- Jobs were pruned in the order in which they ended, failed ones too. So a job can have outlived a later success only if
-- it was requeued, which set failures and crashes back but not attempts. Such a job counts as overtaken.
INSERT INTO @schema@.deleted_successes (api, owner, submitted_at)
SELECT api, owner, max(created_at) FROM @schema@.jobs
WHERE status = ANY ('{PENDING,RUNNING,FAILED}'::text[]) AND attempts > failures + crashes
  + (status = 'RUNNING' OR status = 'FAILED' AND failure_code <> 'etl_worker_attempts_exhausted')::integer
GROUP BY api, owner;

-- A FAILED job of this line is overtaken if it was submitted at or before the time that this gives.
CREATE FUNCTION @schema@.overtaken_until(line bytea) RETURNS timestamptz
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $etl$
BEGIN
  RETURN greatest(
    (SELECT created_at FROM @schema@.jobs WHERE owner = line AND status = 'SUCCEEDED' ORDER BY created_at DESC LIMIT 1),
    (SELECT created_at FROM @schema@.jobs WHERE owner = line AND status = 'RUNNING' ORDER BY created_at DESC LIMIT 1),
    (SELECT submitted_at FROM @schema@.deleted_successes WHERE owner = line));
END $etl$;

-- Makes those of the jobs PENDING that are FAILED and may run again, and gives their ids.
CREATE FUNCTION @schema@.requeue_jobs(ids uuid[], even_if_overtaken boolean) RETURNS uuid[]
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
DECLARE
  requeued uuid[];
BEGIN
  -- A job starts only under its line's lock. So a later job has either started, and the next statement sees that, or
  -- will find the requeued job ahead of it.
  PERFORM pg_advisory_xact_lock(@schema@.line_lock(owner))
  FROM (SELECT DISTINCT owner FROM @schema@.jobs WHERE id = ANY (ids) ORDER BY owner) lines;
  WITH changed AS (
    UPDATE @schema@.jobs SET status = 'PENDING', failure_code = NULL, crashes = 0, failures = 0, failing_since = NULL,
      updated_at = clock_timestamp(), due_at = least(created_at, now())
    WHERE id = ANY (ids) AND (status = 'FAILED') IS TRUE
      AND (even_if_overtaken OR (created_at <= @schema@.overtaken_until(owner)) IS NOT TRUE)
    RETURNING id
  ) SELECT ARRAY(SELECT id FROM changed) INTO requeued;
  RETURN requeued;
END $etl$;

-- Runs for a prune and for a DELETE by hand alike.
CREATE FUNCTION @schema@.forget_jobs() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
BEGIN
  IF TG_OP = 'TRUNCATE' THEN
    DELETE FROM @schema@.keys WHERE names_job;
    RETURN NULL;
  END IF;
  DELETE FROM @schema@.keys WHERE hash = ANY (ARRAY(SELECT key_hash FROM deleted));

  INSERT INTO @schema@.deleted_successes AS known (api, owner, submitted_at)
  SELECT api, owner, max(created_at) FROM deleted WHERE status = 'SUCCEEDED' GROUP BY api, owner ORDER BY owner
  ON CONFLICT (owner) DO UPDATE SET submitted_at = greatest(known.submitted_at, excluded.submitted_at);

  -- A deleted job may have held up others.
  INSERT INTO @schema@.turns (api, owner, due_at)
  SELECT api, owner, clock_timestamp() FROM deleted WHERE status IN ('PENDING', 'RUNNING') GROUP BY api, owner;
  RETURN NULL;
END $etl$;

CREATE TRIGGER on_delete AFTER DELETE ON @schema@.jobs REFERENCING OLD TABLE AS deleted EXECUTE FUNCTION @schema@.forget_jobs();
CREATE TRIGGER on_truncate AFTER TRUNCATE ON @schema@.jobs EXECUTE FUNCTION @schema@.forget_jobs();
ALTER TABLE @schema@.jobs ENABLE ALWAYS TRIGGER on_delete, ENABLE ALWAYS TRIGGER on_truncate;

-- Removes what is kept about principals that no longer have a job which needs it.
CREATE FUNCTION @schema@.tidy_lines(job_api text) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
DECLARE
  line bytea;
BEGIN
  DELETE FROM @schema@.deleted_successes known WHERE api = job_api AND (
    SELECT true FROM @schema@.jobs
    WHERE owner = known.owner AND status = ANY ('{PENDING,RUNNING,FAILED}'::text[]) AND created_at <= known.submitted_at LIMIT 1) IS NULL;

  FOR line IN SELECT DISTINCT owner FROM @schema@.turns WHERE api = job_api LOOP
    -- A submission that has not committed may count on a turn. It then holds this lock, so the line is read after it.
    CONTINUE WHEN NOT pg_try_advisory_xact_lock(@schema@.turn_lock(line));
    DELETE FROM @schema@.turns
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM @schema@.turns WHERE owner = line FOR UPDATE SKIP LOCKED))
      AND NOT EXISTS (SELECT FROM @schema@.line_of(line, 1));
  END LOOP;
END $etl$;

-- Locks and gives the job that may follow a running one within its turn. None may while a newcomer waits.
-- It reads on from the running job, and so not past the index entries of all that have finished since the last vacuum.
-- It is planned under the settings of finish_jobs.
CREATE OR REPLACE FUNCTION @schema@.prolong_turn(running_id uuid, turn_start timestamptz, in_order boolean) RETURNS uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $etl$
DECLARE
  running record;
  next_id uuid;
BEGIN
  SELECT owner, created_at INTO running FROM @schema@.jobs job
  WHERE id = running_id AND (SELECT true FROM @schema@.turns WHERE api = job.api AND is_newcomer LIMIT 1) IS NULL;
  IF NOT FOUND THEN RETURN NULL; END IF;

  IF NOT in_order THEN
    SELECT id INTO next_id FROM @schema@.jobs
    WHERE owner = running.owner AND status = 'PENDING' AND crashes = 0 AND due_at BETWEEN running.created_at AND now()
    ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED;
  ELSIF pg_try_advisory_xact_lock(@schema@.line_lock(running.owner)) THEN
    -- The lock keeps a job from being requeued between the two. One may have come in ahead of the running job, though,
    -- and a job from after the start of the turn would have to wait for it.
    SELECT id INTO next_id FROM @schema@.jobs WHERE id = (
      SELECT id FROM @schema@.jobs WHERE owner = running.owner AND status = 'PENDING' AND created_at >= running.created_at
      ORDER BY created_at, id LIMIT 1
    ) AND (status = 'PENDING' AND crashes = 0 AND due_at <= now() AND created_at < turn_start) IS TRUE FOR UPDATE SKIP LOCKED;
  END IF;
  RETURN next_id;
END $etl$;

CREATE TYPE @schema@.listed_job AS (id uuid, created_at timestamptz, updated_at timestamptz, attempts integer, crashes integer,
  record_count integer, skips_invalid boolean, status text, failure_code text, correlation_id text, principal text, failure text);

-- A page of one principal's jobs, or without an owner, of a whole API's. As a function it is planned once for a session.
CREATE FUNCTION @schema@.list_jobs(job_owner bytea, job_api text, only_status text, before_time timestamptz, before_id uuid,
  page_size integer) RETURNS SETOF @schema@.listed_job LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $etl$
BEGIN
  IF job_owner IS NOT NULL THEN
    RETURN QUERY (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM @schema@.jobs
      WHERE owner = job_owner AND status = 'PENDING' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'PENDING') = 'PENDING' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM @schema@.jobs
      WHERE owner = job_owner AND status = 'RUNNING' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'RUNNING') = 'RUNNING' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM @schema@.jobs
      WHERE owner = job_owner AND status = 'SUCCEEDED' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'SUCCEEDED') = 'SUCCEEDED' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM @schema@.jobs
      WHERE owner = job_owner AND status = 'FAILED' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'FAILED') = 'FAILED' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM @schema@.jobs
      WHERE owner = job_owner AND status = 'CANCELLED' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'CANCELLED') = 'CANCELLED' ORDER BY created_at DESC, id DESC)
    ORDER BY created_at DESC, id DESC LIMIT page_size;
  ELSE
    RETURN QUERY (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM @schema@.jobs
      WHERE api = job_api AND status = 'PENDING' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'PENDING') = 'PENDING' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM @schema@.jobs
      WHERE api = job_api AND status = 'RUNNING' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'RUNNING') = 'RUNNING' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM @schema@.jobs
      WHERE api = job_api AND status = 'SUCCEEDED' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'SUCCEEDED') = 'SUCCEEDED' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM @schema@.jobs
      WHERE api = job_api AND status = 'FAILED' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'FAILED') = 'FAILED' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM @schema@.jobs
      WHERE api = job_api AND status = 'CANCELLED' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'CANCELLED') = 'CANCELLED' ORDER BY created_at DESC, id DESC)
    ORDER BY created_at DESC, id DESC LIMIT page_size;
  END IF;
END $etl$;

INSERT INTO @schema@.migrations (version) VALUES (3);
