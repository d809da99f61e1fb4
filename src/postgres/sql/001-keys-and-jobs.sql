DO $etl$ BEGIN
  IF to_regnamespace($name$@schema@$name$) IS NULL THEN CREATE SCHEMA @schema@; END IF;
END $etl$;

CREATE TABLE @schema@.migrations (
  version integer PRIMARY KEY,
  applied_at timestamptz NOT NULL DEFAULT now()
);

-- The response is the id of a job, or a random line that marks the request and then a line for each record's id.
CREATE TABLE @schema@.keys (
  created_at timestamptz NOT NULL DEFAULT now(),
  hash bytea PRIMARY KEY,
  digest bytea NOT NULL,
  names_job boolean NOT NULL,
  api text COLLATE "C" NOT NULL,
  response text NOT NULL
);
CREATE INDEX keys_by_age ON @schema@.keys (api, created_at) WHERE NOT names_job;

-- due_at is when a PENDING job may run, when a RUNNING job's lease ends, and when any other job finished.
CREATE TABLE @schema@.jobs (
  id uuid PRIMARY KEY,
  created_at timestamptz NOT NULL DEFAULT now(),
  updated_at timestamptz NOT NULL DEFAULT now(),
  due_at timestamptz NOT NULL DEFAULT now(),
  failing_since timestamptz,
  claim uuid,
  attempts integer NOT NULL DEFAULT 0,
  crashes integer NOT NULL DEFAULT 0,
  failures integer NOT NULL DEFAULT 0,
  record_count integer NOT NULL,
  groupable boolean NOT NULL,
  status text COLLATE "C" NOT NULL DEFAULT 'PENDING',
  failure_code text,
  api text COLLATE "C" NOT NULL,
  owner bytea NOT NULL,
  key_hash bytea NOT NULL,
  correlation_id text NOT NULL,
  principal text,
  context text,
  payload text
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000);
CREATE INDEX jobs_by_due ON @schema@.jobs (api, status, due_at);
CREATE INDEX jobs_by_owner ON @schema@.jobs (owner, status, created_at, id);
CREATE INDEX jobs_suspect ON @schema@.jobs (api, due_at) WHERE status = 'PENDING' AND crashes > 0;

-- The default compression would cost more than the rest of a write.
DO $etl$ BEGIN
  ALTER TABLE @schema@.keys ALTER response SET COMPRESSION lz4;
  ALTER TABLE @schema@.jobs ALTER payload SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
  ALTER TABLE @schema@.keys ALTER response SET STORAGE EXTERNAL;
  ALTER TABLE @schema@.jobs ALTER payload SET STORAGE EXTERNAL;
END $etl$;

-- Bounds the open transaction on the server's side. A stricter limit of the host's stays.
-- A shared lock shows the limit to other sessions.
CREATE FUNCTION @schema@.limit_time(timeout_ms integer) RETURNS text LANGUAGE plpgsql AS $etl$
DECLARE
  ms text := greatest(timeout_ms, 1);
  ignored text;
BEGIN
  IF current_setting('statement_timeout') = '0' OR current_setting('statement_timeout')::interval > timeout_ms * interval '1 ms' THEN
    ignored := set_config('statement_timeout', ms, true);
  END IF;
  IF current_setting('lock_timeout') = '0' OR current_setting('lock_timeout')::interval > timeout_ms * interval '1 ms' THEN
    ignored := set_config('lock_timeout', ms, true);
  END IF;
  IF current_setting('idle_in_transaction_session_timeout') = '0' OR current_setting('idle_in_transaction_session_timeout')::interval > timeout_ms * interval '1 ms' THEN
    ignored := set_config('idle_in_transaction_session_timeout', ms, true);
  END IF;
  -- Otherwise a statement runs on, and keeps its locks, after its client has died. Not every platform has this.
  IF version() LIKE ANY ('{%linux%,%darwin%,%freebsd%}') THEN
    ignored := set_config('client_connection_check_interval', '500', true);
  END IF;
  -- What is acknowledged must outlive a crash.
  IF current_setting('synchronous_commit') = 'off' THEN
    ignored := set_config('synchronous_commit', 'on', true);
  END IF;
  RETURN pg_try_advisory_xact_lock_shared(1702128640, timeout_ms);
END $etl$;

CREATE FUNCTION @schema@.lock_id(name text) RETURNS bigint LANGUAGE sql STABLE AS $etl$
  SELECT hashtextextended(name, E'@escaped_schema@.keys'::regclass::oid::bigint)
$etl$;

-- Ends the store's transactions that are past their limit, since no timeout fires for a client that froze within a
-- message. With a name, it ends only the holder of that lock. One that waits for a standby has committed, and is spared.
CREATE FUNCTION @schema@.evict(name text, even_if_in_time boolean) RETURNS boolean LANGUAGE plpgsql AS $etl$
DECLARE
  holder integer;
  evicted boolean := false;
BEGIN
  PERFORM pg_stat_clear_snapshot();
  FOR holder IN
    WITH held AS (
      SELECT * FROM pg_locks
      WHERE locktype = 'advisory' AND granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    )
    SELECT DISTINCT session.pid FROM held time_limit JOIN pg_stat_get_activity(NULL) session USING (pid)
    WHERE time_limit.objsubid = 2 AND time_limit.classid = 1702128640
      AND session.pid <> pg_backend_pid() AND session.wait_event IS DISTINCT FROM 'SyncRep'
      AND (even_if_in_time OR session.xact_start + time_limit.objid::bigint * interval '1 ms' < clock_timestamp())
      AND (name IS NULL OR session.pid IN (
        SELECT pid FROM held
        WHERE objsubid = 1 AND mode = 'ExclusiveLock' AND (classid::bigint << 32 | objid::bigint) = @schema@.lock_id(name)))
  LOOP
    BEGIN
      evicted := pg_terminate_backend(holder, 1000) OR evicted;
    EXCEPTION WHEN insufficient_privilege THEN
      NULL;
    END;
  END LOOP;
  RETURN evicted;
END $etl$;

-- What this transaction has read may not have reached the standby yet. Writing WAL makes its commit wait for that.
CREATE FUNCTION @schema@.await_standby() RETURNS void LANGUAGE plpgsql AS $etl$
BEGIN
  IF current_setting('synchronous_standby_names') <> '' THEN
    PERFORM pg_logical_emit_message(true, 'etl-contract', '');
  END IF;
END $etl$;

CREATE FUNCTION @schema@.take_key(timeout_ms integer, key_hash text, key_digest text, key_api text, key_response text,
  key_names_job boolean) RETURNS void LANGUAGE plpgsql AS $etl$
DECLARE
  -- An assignment is far cheaper than PERFORM.
  ignored text := @schema@.limit_time(timeout_ms);
BEGIN
  IF pg_try_advisory_xact_lock(@schema@.lock_id(key_hash)) THEN
    INSERT INTO @schema@.keys (hash, digest, api, response, names_job)
    VALUES (decode(key_hash, 'hex'), decode(key_digest, 'hex'), key_api, key_response, key_names_job)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN RETURN; END IF;
  END IF;
  RAISE 'etl-contract: this idempotency key is taken (a client has retried; nothing is wrong)' USING ERRCODE = 'ET001';
END $etl$;

CREATE FUNCTION @schema@.find_key(key_hash text, may_evict boolean, OUT key_digest text, OUT key_response text,
  OUT evicted boolean) LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
BEGIN
  SELECT encode(digest, 'hex'), response INTO key_digest, key_response FROM @schema@.keys WHERE hash = decode(key_hash, 'hex');
  IF FOUND THEN
    PERFORM @schema@.await_standby();
  ELSIF may_evict THEN
    evicted := @schema@.evict(key_hash, false);
  END IF;
END $etl$;

CREATE FUNCTION @schema@.queue_state(job_api text, OUT due boolean, OUT suspect_due boolean, OUT lease_ending boolean)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET lock_timeout = '5s' AS $etl$
BEGIN
  due := EXISTS (SELECT FROM @schema@.jobs WHERE api = job_api AND status = 'PENDING' AND due_at <= now() AND crashes = 0);
  suspect_due := EXISTS (SELECT FROM @schema@.jobs WHERE api = job_api AND status = 'PENDING' AND due_at <= now() AND crashes > 0);
  lease_ending := EXISTS (SELECT FROM @schema@.jobs WHERE api = job_api AND status = 'RUNNING' AND due_at <= now() + interval '5000 ms' / 2);
END $etl$;

-- A claim's lock vanishes with its connection. While it is held the lease is renewed, here and not by the worker,
-- so a live worker always has time to record a failure. Without lock or lease, the worker has died.
CREATE FUNCTION @schema@.recover_jobs(job_api text, max_crashes integer, exhausted_code text) RETURNS SETOF @schema@.jobs
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
DECLARE
  job record;
BEGIN
  -- First, since a frozen session may hold a job's row, which the loop would then skip.
  PERFORM @schema@.evict(NULL, false);
  FOR job IN
    SELECT id, claim, due_at FROM @schema@.jobs
    WHERE api = job_api AND status = 'RUNNING' AND due_at <= now() + interval '5000 ms' / 2 FOR UPDATE SKIP LOCKED
  LOOP
    IF NOT pg_try_advisory_xact_lock_shared(@schema@.lock_id(job.claim::text)) THEN
      UPDATE @schema@.jobs SET due_at = clock_timestamp() + interval '5000 ms' WHERE id = job.id;
    ELSIF job.due_at <= now() THEN
      RETURN QUERY
      UPDATE @schema@.jobs SET crashes = crashes + 1, claim = NULL, updated_at = clock_timestamp(),
        status = CASE WHEN crashes + 1 < max_crashes THEN 'PENDING' ELSE 'FAILED' END,
        due_at = CASE WHEN crashes + 1 < max_crashes THEN created_at ELSE clock_timestamp() END,
        failure_code = CASE WHEN crashes + 1 >= max_crashes THEN exhausted_code END
      WHERE id = job.id RETURNING *;
    END IF;
  END LOOP;
END $etl$;

CREATE FUNCTION @schema@.claim_jobs(job_api text, token uuid, only_id uuid, suspect boolean, group_size integer)
RETURNS SETOF @schema@.jobs LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $etl$
DECLARE
  ids uuid[];
  may_group boolean;
BEGIN
  IF only_id IS NOT NULL THEN
    -- IS TRUE leaves the primary key as the only index that fits.
    SELECT ARRAY[id] INTO ids FROM @schema@.jobs
    WHERE id = only_id AND (api = job_api AND status = 'PENDING' AND (crashes > 0) = suspect) IS TRUE FOR UPDATE;
  ELSIF suspect THEN
    SELECT ARRAY[id] INTO ids FROM @schema@.jobs
    WHERE api = job_api AND status = 'PENDING' AND crashes > 0 AND due_at <= now()
    ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED;
  ELSE
    SELECT ARRAY[id], groupable INTO ids, may_group FROM @schema@.jobs
    WHERE api = job_api AND status = 'PENDING' AND crashes = 0 AND due_at <= now()
    ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED;
  END IF;
  IF ids IS NULL THEN RETURN; END IF;

  IF may_group AND group_size > 1 THEN
    ids := ids || ARRAY(
      SELECT id FROM (
        SELECT id, groupable FROM @schema@.jobs
        WHERE api = job_api AND status = 'PENDING' AND crashes = 0 AND due_at <= now() AND id <> ids[1]
        ORDER BY due_at LIMIT group_size - 1 FOR UPDATE SKIP LOCKED
      ) oldest WHERE groupable);
  END IF;

  RETURN QUERY
  UPDATE @schema@.jobs SET status = 'RUNNING', claim = token, attempts = attempts + 1, updated_at = clock_timestamp(),
    due_at = clock_timestamp() + interval '5000 ms'
  WHERE id = ANY (ids) RETURNING *;
END $etl$;

CREATE FUNCTION @schema@.complete_jobs(token uuid, ids uuid[]) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
DECLARE
  completed integer;
BEGIN
  UPDATE @schema@.jobs SET status = 'SUCCEEDED', claim = NULL, principal = NULL, context = NULL, payload = NULL,
    updated_at = clock_timestamp(), due_at = clock_timestamp()
  WHERE id = ANY (ids) AND claim = token;
  GET DIAGNOSTICS completed = ROW_COUNT;
  IF completed < cardinality(ids) THEN
    RAISE 'etl-contract: this job was cancelled or taken over, so its rows are rolled back' USING ERRCODE = 'ET002';
  END IF;
END $etl$;

INSERT INTO @schema@.migrations (version) VALUES (1);
