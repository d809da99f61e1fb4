-- The schema as it stands after all migrations: first the tables and types, then the functions.
-- This file is for reading, and is never run. scripts/write-schema.js generates it, so do not edit it. To change the
-- schema, add a migration. The comments above tables, columns and functions come from COMMENT ON statements.

CREATE TABLE etl_contract.migrations (
  version integer NOT NULL,
  applied_at timestamp with time zone NOT NULL DEFAULT now(),
  PRIMARY KEY (version)
);

-- The ledger: one row for each committed idempotency key. The row is inserted in the transaction that writes the batch.
CREATE TABLE etl_contract.keys (
  created_at timestamp with time zone NOT NULL DEFAULT now(),
  -- SHA-256 of the API's name, the principal, the endpoint and the key.
  hash bytea NOT NULL,
  -- SHA-256 of the batch's text, which tells a replay from a reused key.
  digest bytea NOT NULL,
  -- Whether the key belongs to a job. Such a key is pruned with its job.
  names_job boolean NOT NULL,
  api text COLLATE "C" NOT NULL,
  -- The id of the job, or what is needed to give the ids of the batch again.
  response text NOT NULL,
  -- Random for each request, which can then tell its own commit from an earlier one. Keys of version 1 have none.
  mark text,
  -- The target's receipt, and the records that were rejected.
  result text,
  PRIMARY KEY (hash)
);
CREATE INDEX keys_by_age ON etl_contract.keys (api, created_at) WHERE (NOT names_job);

CREATE TABLE etl_contract.jobs (
  id uuid NOT NULL,
  created_at timestamp with time zone NOT NULL DEFAULT now(),
  updated_at timestamp with time zone NOT NULL DEFAULT now(),
  due_at timestamp with time zone NOT NULL DEFAULT now(),
  failing_since timestamp with time zone,
  claim uuid,
  attempts integer NOT NULL DEFAULT 0,
  crashes integer NOT NULL DEFAULT 0,
  failures integer NOT NULL DEFAULT 0,
  record_count integer NOT NULL,
  groupable boolean NOT NULL,
  status text COLLATE "C" NOT NULL DEFAULT 'PENDING'::text,
  failure_code text,
  api text COLLATE "C" NOT NULL,
  owner bytea NOT NULL,
  key_hash bytea NOT NULL,
  correlation_id text NOT NULL,
  principal text,
  context text,
  payload text,
  skips_invalid boolean NOT NULL DEFAULT false,
  is_mid_turn boolean NOT NULL DEFAULT false,
  result text,
  failure text,
  PRIMARY KEY (id)
) WITH (autovacuum_vacuum_scale_factor=0.01, autovacuum_vacuum_threshold=5000);
CREATE INDEX jobs_by_due ON etl_contract.jobs (api, status, due_at);
CREATE INDEX jobs_by_owner ON etl_contract.jobs (owner, status, created_at, id);
CREATE INDEX jobs_crashed ON etl_contract.jobs (api, due_at) WHERE ((status = 'PENDING'::text) AND (crashes > 0));
CREATE INDEX jobs_by_age ON etl_contract.jobs (api, status, created_at, id);
CREATE INDEX jobs_pending ON etl_contract.jobs (owner, due_at) WHERE ((status = 'PENDING'::text) AND (crashes = 0));
CREATE TRIGGER on_submit BEFORE INSERT ON etl_contract.jobs FOR EACH ROW WHEN (new.status = 'PENDING'::text) EXECUTE FUNCTION etl_contract.leave_turn();
CREATE TRIGGER on_status AFTER UPDATE OF status ON etl_contract.jobs FOR EACH ROW WHEN (new.status <> 'RUNNING'::text AND NOT new.is_mid_turn) EXECUTE FUNCTION etl_contract.leave_turn();
CREATE TRIGGER on_delete AFTER DELETE ON etl_contract.jobs REFERENCING OLD TABLE AS deleted FOR EACH STATEMENT EXECUTE FUNCTION etl_contract.forget_jobs();
CREATE TRIGGER on_truncate AFTER TRUNCATE ON etl_contract.jobs FOR EACH STATEMENT EXECUTE FUNCTION etl_contract.forget_jobs();

CREATE TABLE etl_contract.recovery_lease (
  is_only_row boolean NOT NULL DEFAULT true,
  holder uuid NOT NULL,
  ends_at timestamp with time zone NOT NULL,
  PRIMARY KEY (is_only_row)
);

CREATE TABLE etl_contract.turns (
  due_at timestamp with time zone NOT NULL,
  id uuid NOT NULL DEFAULT gen_random_uuid(),
  is_newcomer boolean NOT NULL DEFAULT false,
  owner bytea NOT NULL,
  api text COLLATE "C" NOT NULL,
  PRIMARY KEY (owner, id)
) WITH (autovacuum_vacuum_scale_factor=0.01, autovacuum_vacuum_threshold=1000, vacuum_truncate=false);
CREATE INDEX turns_by_due ON etl_contract.turns (api, due_at);
CREATE INDEX turns_of_newcomers ON etl_contract.turns (api) WHERE is_newcomer;

CREATE TABLE etl_contract.deleted_successes (
  submitted_at timestamp with time zone NOT NULL,
  owner bytea NOT NULL,
  api text COLLATE "C" NOT NULL,
  PRIMARY KEY (owner)
);

CREATE TYPE etl_contract.claimed_job AS (
  id uuid,
  created_at timestamp with time zone,
  attempts integer,
  record_count integer,
  correlation_id text,
  principal text,
  context text,
  skips_invalid boolean,
  result text,
  failures integer,
  failing_since timestamp with time zone,
  small_payload text,
  has_next boolean
);

CREATE TYPE etl_contract.listed_job AS (
  id uuid,
  created_at timestamp with time zone,
  updated_at timestamp with time zone,
  attempts integer,
  crashes integer,
  record_count integer,
  skips_invalid boolean,
  status text,
  failure_code text,
  correlation_id text,
  principal text,
  failure text
);

-- Does the work of limit_time where the host has changed the settings. A stricter limit of the host stays.
CREATE FUNCTION etl_contract.tighten_time_limits(timeout_ms integer)
RETURNS text LANGUAGE plpgsql AS $$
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
  -- What is acknowledged must outlive a crash, and a failover to a synchronous standby.
  IF current_setting('synchronous_commit') IN ('off', 'local') THEN
    ignored := set_config('synchronous_commit', 'on', true);
  END IF;
  RETURN pg_try_advisory_xact_lock_shared(1702128640, timeout_ms);
END $$;

CREATE FUNCTION etl_contract.lock_id(name text)
RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT hashtextextended(name, E'etl_contract.keys'::regclass::oid::bigint)
$$;

CREATE FUNCTION etl_contract.evict(name text, even_if_in_time boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  named_lock bigint := etl_contract.lock_id(name);
  own_role text := current_setting('role');
  holder integer;
  evicted boolean := false;
BEGIN
  -- A session belongs to the role that logged in. A role that the pool has switched to can neither see nor end it.
  PERFORM set_config('role', 'none', true), pg_stat_clear_snapshot();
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
        WHERE objsubid = 1 AND mode = 'ExclusiveLock' AND (classid::bigint << 32 | objid::bigint) = named_lock))
  LOOP
    BEGIN
      evicted := pg_terminate_backend(holder, 1000) OR evicted;
    EXCEPTION WHEN insufficient_privilege THEN
      NULL;
    END;
  END LOOP;
  PERFORM set_config('role', own_role, true);
  RETURN evicted;
END $$;

CREATE FUNCTION etl_contract.await_standby()
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF current_setting('synchronous_standby_names') <> '' THEN
    PERFORM pg_logical_emit_message(true, 'etl-contract', '');
  END IF;
END $$;

CREATE FUNCTION etl_contract.take_key(timeout_ms integer, key_hash text, key_digest text, key_api text, key_response text, key_names_job boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  -- An assignment is far cheaper than PERFORM.
  ignored text := etl_contract.limit_time(timeout_ms);
BEGIN
  IF pg_try_advisory_xact_lock(etl_contract.lock_id(key_hash)) THEN
    INSERT INTO etl_contract.keys (hash, digest, api, response, names_job)
    VALUES (decode(key_hash, 'hex'), decode(key_digest, 'hex'), key_api, key_response, key_names_job)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN RETURN; END IF;
  END IF;
  RAISE 'etl-contract: this idempotency key is taken (a client has retried; nothing is wrong)' USING ERRCODE = 'ET001';
END $$;

CREATE FUNCTION etl_contract.find_key(key_hash text, may_evict boolean, OUT key_digest text, OUT key_response text, OUT evicted boolean)
RETURNS record LANGUAGE plpgsql
SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan AS $$
DECLARE
  key_mark text;
BEGIN
  SELECT encode(digest, 'hex'), response, mark INTO key_digest, key_response, key_mark
  FROM etl_contract.keys WHERE hash = decode(key_hash, 'hex');
  IF key_mark IS NOT NULL THEN
    RAISE 'etl-contract: a newer release has stored this key' USING ERRCODE = 'object_in_use';
  ELSIF FOUND THEN
    PERFORM etl_contract.await_standby();
  ELSIF may_evict THEN
    evicted := etl_contract.evict(key_hash, false);
  END IF;
END $$;

CREATE FUNCTION etl_contract.queue_state(job_api text, OUT due boolean, OUT suspect_due boolean, OUT lease_ending boolean)
RETURNS record LANGUAGE sql AS $$SELECT false, false, false$$;

CREATE FUNCTION etl_contract.recover_jobs(job_api text, max_crashes integer, exhausted_code text)
RETURNS SETOF etl_contract.jobs LANGUAGE plpgsql
SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan AS $$
DECLARE
  job record;
BEGIN
  -- First, since a frozen session may hold a job's row, which the loop would then skip.
  PERFORM etl_contract.evict(NULL, false);
  FOR job IN
    SELECT id, claim, due_at FROM etl_contract.jobs
    WHERE api = job_api AND status = 'RUNNING' AND due_at <= now() + interval '5000 ms' / 2 FOR UPDATE SKIP LOCKED
  LOOP
    IF NOT pg_try_advisory_xact_lock_shared(etl_contract.lock_id(job.claim::text)) THEN
      UPDATE etl_contract.jobs SET due_at = clock_timestamp() + interval '5000 ms' WHERE id = job.id;
    ELSIF job.due_at <= now() THEN
      RETURN QUERY
      UPDATE etl_contract.jobs SET crashes = crashes + 1, claim = NULL, updated_at = clock_timestamp(),
        status = CASE WHEN crashes + 1 < max_crashes THEN 'PENDING' ELSE 'FAILED' END,
        due_at = CASE WHEN crashes + 1 < max_crashes THEN created_at ELSE clock_timestamp() END,
        failure_code = CASE WHEN crashes + 1 >= max_crashes THEN exhausted_code END
      WHERE id = job.id RETURNING *;
    END IF;
  END LOOP;
END $$;

CREATE FUNCTION etl_contract.claim_jobs(job_api text, token uuid, only_id uuid, suspect boolean, group_size integer)
RETURNS SETOF etl_contract.jobs LANGUAGE plpgsql AS $$BEGIN END$$;

CREATE FUNCTION etl_contract.complete_jobs(token uuid, ids uuid[])
RETURNS void LANGUAGE plpgsql
SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan AS $$
DECLARE
  completed integer;
BEGIN
  UPDATE etl_contract.jobs SET status = 'SUCCEEDED', claim = NULL, principal = NULL, context = NULL, payload = NULL,
    updated_at = clock_timestamp(), due_at = clock_timestamp()
  WHERE id = ANY (ids) AND claim = token;
  GET DIAGNOSTICS completed = ROW_COUNT;
  IF completed < cardinality(ids) THEN
    RAISE 'etl-contract: this job was cancelled or taken over, so its rows are rolled back' USING ERRCODE = 'ET002';
  END IF;
END $$;

-- Stores a result with the key that this transaction has added, and gives that result.
-- Its plan is kept for the whole session, so it must use the index even if it is made while the table is small.
CREATE FUNCTION etl_contract.save_result(key_hash text, key_result text)
RETURNS text LANGUAGE plpgsql
SET enable_seqscan=off AS $$
BEGIN
  IF current_setting('transaction_read_only') = 'on' THEN
    RAISE 'etl-contract: the target has made its transaction read-only, and will run again' USING ERRCODE = 'ET003';
  END IF;
  UPDATE etl_contract.keys SET result = key_result WHERE hash = decode(key_hash, 'hex');
  RETURN key_result;
END $$;

-- Gives what is committed under a key. If nothing is, may_evict ends a session that holds the key past its time limit.
CREATE FUNCTION etl_contract.look_up_key(key_hash text, may_evict boolean, OUT key_digest text, OUT key_mark text, OUT key_response text, OUT key_result text, OUT evicted boolean)
RETURNS record LANGUAGE plpgsql
SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan AS $$
BEGIN
  SELECT encode(digest, 'hex'), coalesce(mark, ''),
    CASE WHEN mark IS NULL AND NOT names_job THEN substr(response, 14) ELSE response END, result
  INTO key_digest, key_mark, key_response, key_result FROM etl_contract.keys WHERE hash = decode(key_hash, 'hex');
  IF FOUND THEN
    PERFORM etl_contract.await_standby();
  ELSIF may_evict THEN
    evicted := etl_contract.evict(key_hash, false);
  END IF;
END $$;

CREATE FUNCTION etl_contract.refuse_commit()
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RAISE 'etl-contract: a target may not commit; the store does, with the key' USING ERRCODE = 'ET020';
END $$;

CREATE FUNCTION etl_contract.guard_work(remaining_ms integer)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  ignored text;
BEGIN
  EXECUTE $sql$DECLARE etl_guard NO SCROLL CURSOR WITH HOLD FOR SELECT etl_contract.refuse_commit()$sql$;
  -- At the deadline, the store's ROLLBACK must come before the server hangs up, which not every ORM survives.
  IF current_setting('idle_in_transaction_session_timeout')::interval >= remaining_ms * interval '1 ms' THEN
    ignored := set_config('idle_in_transaction_session_timeout', (remaining_ms + 1000)::text, true);
  END IF;
  RETURN NULL;
END $$;

CREATE FUNCTION etl_contract.ask_about(relation regclass, query text)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  answer text;
BEGIN
  EXECUTE query INTO answer USING relation;
  RETURN answer;
END $$;

CREATE FUNCTION etl_contract.ask_when_planned(relation regclass, query text)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN etl_contract.ask_about(relation, query);
END $$;

CREATE FUNCTION etl_contract.line_of(line bytea, length integer)
RETURNS SETOF etl_contract.jobs LANGUAGE sql STABLE AS $$
  (SELECT * FROM etl_contract.jobs WHERE owner = line AND status = 'RUNNING' ORDER BY created_at, id LIMIT 1)
  UNION ALL
  (SELECT * FROM etl_contract.jobs WHERE owner = line AND status = 'PENDING' ORDER BY created_at, id LIMIT length)
$$;

CREATE FUNCTION etl_contract.line_lock(line bytea)
RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT etl_contract.lock_id('line ' || encode(line, 'hex'))
$$;

CREATE FUNCTION etl_contract.turn_lock(line bytea)
RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT etl_contract.lock_id('turn ' || encode(substr(line, 1, 1), 'hex'))
$$;

CREATE FUNCTION etl_contract.leave_turn()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET enable_sort=off AS $$
DECLARE
  last_at timestamptz;
BEGIN
  IF TG_OP = 'INSERT' THEN
    SELECT max(newest.created_at) INTO last_at FROM unnest('{PENDING,RUNNING}'::text[]) active, LATERAL (
      SELECT created_at FROM etl_contract.jobs WHERE owner = NEW.owner AND status = active ORDER BY created_at DESC LIMIT 1
    ) newest;
    -- A new job comes last in its line, also where the clock is coarse or has been set back. A restored one keeps its time.
    IF NEW.created_at = now() THEN NEW.created_at := greatest(now(), last_at + interval '1 microsecond'); END IF;
  END IF;

  IF OLD.status = 'RUNNING' THEN
    -- The line goes behind all that have waited while this job ran.
    DELETE FROM etl_contract.turns
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM etl_contract.turns WHERE owner = NEW.owner FOR UPDATE SKIP LOCKED));
  ELSIF NEW.status = 'PENDING' AND pg_try_advisory_xact_lock_shared(etl_contract.turn_lock(NEW.owner)) THEN
    PERFORM FROM etl_contract.turns WHERE owner = NEW.owner AND (due_at <= clock_timestamp()) IS TRUE LIMIT 1;
    IF FOUND THEN RETURN NEW; END IF;
  END IF;
  INSERT INTO etl_contract.turns (api, owner, due_at, is_newcomer)
  VALUES (NEW.api, NEW.owner, clock_timestamp(), TG_OP = 'INSERT' AND last_at IS NULL);
  RETURN NEW;
END $$;

CREATE FUNCTION etl_contract.take_turn(job_api text, except_owners text[], in_order boolean, max_jobs integer, max_records integer)
RETURNS uuid[] LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp AS $$
DECLARE
  due_turns CURSOR FOR SELECT owner FROM etl_contract.turns WHERE api = job_api AND due_at <= now() ORDER BY due_at;
  line refcursor;
  head record;
  job record;
  ids uuid[];
  records integer;
  had_turn boolean;
  next_at timestamptz;
  idle_lines integer := 0;
  has_cleared boolean := false;
BEGIN
  FOR turn IN due_turns LOOP
    CONTINUE WHEN encode(turn.owner, 'hex') = ANY (except_owners);
    CONTINUE WHEN in_order AND NOT pg_try_advisory_xact_lock(etl_contract.line_lock(turn.owner));
    DELETE FROM etl_contract.turns
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM etl_contract.turns WHERE owner = turn.owner FOR UPDATE SKIP LOCKED));
    had_turn := FOUND;

    IF in_order THEN
      OPEN line FOR SELECT id, status, due_at, crashes, groupable, context, record_count FROM etl_contract.line_of(turn.owner, max_jobs);
    ELSE
      OPEN line FOR SELECT id, status, due_at, crashes, groupable, context, record_count FROM etl_contract.jobs
      WHERE owner = turn.owner AND status = 'PENDING' AND crashes = 0 AND due_at <= now() ORDER BY due_at FOR UPDATE SKIP LOCKED;
    END IF;
    FETCH line INTO head;
    IF head.status = 'PENDING' AND head.crashes = 0 AND head.due_at <= now() THEN
      ids := ARRAY[head.id];
      records := head.record_count;
      WHILE head.groupable AND cardinality(ids) < max_jobs LOOP
        FETCH line INTO job;
        records := records + job.record_count;
        EXIT WHEN NOT FOUND OR NOT job.groupable OR job.crashes > 0 OR records > max_records
          OR job.context IS DISTINCT FROM head.context;
        ids := ids || job.id;
      END LOOP;
    END IF;
    CLOSE line;

    IF NOT had_turn OR in_order AND (ids IS NOT NULL OR head.status = 'RUNNING') THEN
      -- Whoever has removed the turns leaves the next one, and so does the end of a running job.
      next_at := NULL;
    ELSIF ids IS NOT NULL OR NOT pg_try_advisory_xact_lock(etl_contract.turn_lock(turn.owner)) THEN
      next_at := clock_timestamp();
    ELSIF in_order THEN
      -- Read afresh, since a job may have been committed just before the lock was got.
      SELECT due_at INTO next_at FROM (SELECT * FROM etl_contract.line_of(turn.owner, 1) LIMIT 1) first WHERE crashes = 0;
    ELSE
      SELECT due_at INTO next_at FROM etl_contract.jobs WHERE owner = turn.owner AND status = 'PENDING' AND crashes = 0
      ORDER BY due_at LIMIT 1;
    END IF;
    IF next_at IS NOT NULL THEN
      INSERT INTO etl_contract.turns (api, owner, due_at) VALUES (job_api, turn.owner, next_at);
    END IF;

    IF ids IS NOT NULL THEN RETURN ids; END IF;
    CONTINUE WHEN NOT had_turn;
    has_cleared := has_cleared OR next_at IS NULL OR next_at > clock_timestamp();
    idle_lines := idle_lines + 1;
    IF idle_lines = 50 THEN RETURN CASE WHEN has_cleared THEN '{}'::uuid[] END; END IF;
  END LOOP;
  RETURN NULL;
END $$;

CREATE FUNCTION etl_contract.prolong_turn(running_id uuid, turn_start timestamp with time zone, in_order boolean)
RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp AS $$
DECLARE
  running record;
  next_id uuid;
BEGIN
  SELECT owner, created_at INTO running FROM etl_contract.jobs job
  WHERE id = running_id AND (SELECT true FROM etl_contract.turns WHERE api = job.api AND is_newcomer LIMIT 1) IS NULL;
  IF NOT FOUND THEN RETURN NULL; END IF;

  IF NOT in_order THEN
    SELECT id INTO next_id FROM etl_contract.jobs
    WHERE owner = running.owner AND status = 'PENDING' AND crashes = 0 AND due_at BETWEEN running.created_at AND now()
    ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED;
  ELSIF pg_try_advisory_xact_lock(etl_contract.line_lock(running.owner)) THEN
    -- The lock keeps a job from being requeued between the two. One may have come in ahead of the running job, though,
    -- and a job from after the start of the turn would have to wait for it.
    SELECT id INTO next_id FROM etl_contract.jobs WHERE id = (
      SELECT id FROM etl_contract.jobs WHERE owner = running.owner AND status = 'PENDING' AND created_at >= running.created_at
      ORDER BY created_at, id LIMIT 1
    ) AND (status = 'PENDING' AND crashes = 0 AND due_at <= now() AND created_at < turn_start) IS TRUE FOR UPDATE SKIP LOCKED;
  END IF;
  RETURN next_id;
END $$;

CREATE FUNCTION etl_contract.take_jobs(job_api text, token uuid, named_id uuid, except_owners text[], in_order boolean, is_alone boolean, max_jobs integer, max_records integer)
RETURNS SETOF etl_contract.claimed_job LANGUAGE plpgsql
SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET enable_sort=off AS $$
DECLARE
  -- A claim that a database crash undoes is harmless, so its commit need not wait for the disk.
  ignored text := set_config('synchronous_commit', 'off', true);
  is_single boolean := max_jobs = 1;
  ids uuid[];
  line bytea;
BEGIN
  IF named_id IS NULL THEN
    ids := etl_contract.take_turn(job_api, except_owners, in_order, max_jobs, max_records);
    IF ids IS NULL THEN RETURN; END IF;
  ELSE
    -- IS TRUE leaves the primary key as the only index that fits.
    SELECT ARRAY[id], owner INTO ids, line FROM etl_contract.jobs
    WHERE id = named_id AND (api = job_api AND status = 'PENDING' AND (is_alone OR crashes = 0)) IS TRUE;
    IF NOT FOUND OR encode(line, 'hex') = ANY (except_owners) THEN RETURN; END IF;
    IF in_order THEN
      IF NOT pg_try_advisory_xact_lock(etl_contract.line_lock(line)) THEN RETURN; END IF;
      IF named_id <> (SELECT id FROM etl_contract.line_of(line, 1) LIMIT 1) THEN RETURN; END IF;
    END IF;
  END IF;

  RETURN QUERY
  UPDATE etl_contract.jobs job SET status = 'RUNNING', claim = token, attempts = attempts + 1, groupable = false,
    updated_at = clock_timestamp(), due_at = clock_timestamp() + interval '5000 ms'
  WHERE id = ANY (ids) AND (status = 'PENDING') IS TRUE
  RETURNING id, created_at, attempts, record_count, correlation_id, principal, context, skips_invalid, result, failures,
    failing_since, CASE WHEN octet_length(payload) <= 65536 THEN payload END,
    CASE WHEN is_single THEN (
      SELECT true FROM etl_contract.jobs WHERE owner = job.owner AND status = 'PENDING' AND created_at >= job.created_at AND id <> job.id
      ORDER BY created_at LIMIT 1) END;
  IF NOT FOUND THEN RETURN NEXT NULL; END IF;
END $$;

CREATE FUNCTION etl_contract.finish_jobs(token uuid, ids uuid[], results jsonb, turn_start timestamp with time zone, in_order boolean)
RETURNS SETOF etl_contract.claimed_job LANGUAGE plpgsql
SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET enable_sort=off AS $$
DECLARE
  is_single boolean := true;
  next_id uuid;
  finished integer;
BEGIN
  IF current_setting('transaction_read_only') = 'on' OR pg_client_encoding() <> 'UTF8' THEN
    RAISE 'etl-contract: the settings of the target will be undone first (nothing is wrong)' USING ERRCODE = 'ET003';
  END IF;
  IF turn_start IS NOT NULL THEN next_id := etl_contract.prolong_turn(ids[1], turn_start, in_order); END IF;
  UPDATE etl_contract.jobs
  SET status = 'SUCCEEDED', claim = NULL, principal = NULL, context = NULL, payload = NULL, failure = NULL,
    result = results ->> (array_position(ids, id) - 1), is_mid_turn = next_id IS NOT NULL OR id <> ids[1],
    updated_at = clock_timestamp(), due_at = clock_timestamp()
  WHERE id = ANY (ids) AND claim = token;
  GET DIAGNOSTICS finished = ROW_COUNT;
  IF finished < cardinality(ids) THEN
    RAISE 'etl-contract: this job was cancelled or taken over, so its rows are rolled back' USING ERRCODE = 'ET002';
  END IF;
  IF next_id IS NULL THEN RETURN; END IF;
  RETURN QUERY
  UPDATE etl_contract.jobs job SET status = 'RUNNING', claim = token, attempts = attempts + 1, groupable = false,
    updated_at = clock_timestamp(), due_at = clock_timestamp() + interval '5000 ms'
  WHERE id = next_id AND (status = 'PENDING') IS TRUE
  RETURNING id, created_at, attempts, record_count, correlation_id, principal, context, skips_invalid, result, failures,
    failing_since, CASE WHEN octet_length(payload) <= 65536 THEN payload END,
    CASE WHEN is_single THEN (
      SELECT true FROM etl_contract.jobs WHERE owner = job.owner AND status = 'PENDING' AND created_at >= job.created_at AND id <> job.id
      ORDER BY created_at LIMIT 1) END;
END $$;

CREATE FUNCTION etl_contract.poll_queue(job_api text, in_order boolean, OUT due boolean, OUT crashed_id uuid, OUT lease_ending boolean)
RETURNS record LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET lock_timeout=5s AS $$
BEGIN
  due := EXISTS (SELECT FROM etl_contract.turns WHERE api = job_api AND due_at <= now());
  SELECT id INTO crashed_id FROM etl_contract.jobs job
  WHERE api = job_api AND status = 'PENDING' AND crashes > 0 AND due_at <= now()
    AND (NOT in_order OR id = (SELECT head.id FROM etl_contract.line_of(job.owner, 1) head LIMIT 1))
  ORDER BY due_at LIMIT 1;
  lease_ending := EXISTS (SELECT FROM etl_contract.jobs WHERE api = job_api AND status = 'RUNNING' AND due_at <= now() + interval '5000 ms' / 2);
END $$;

CREATE FUNCTION etl_contract.lease_recovery(asker uuid, lease_ms integer)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp AS $$
BEGIN
  INSERT INTO etl_contract.recovery_lease AS lease (holder, ends_at) VALUES (asker, clock_timestamp() + lease_ms * interval '1 ms')
  ON CONFLICT (is_only_row) DO UPDATE SET holder = asker, ends_at = excluded.ends_at
  WHERE lease.holder = asker OR lease.ends_at <= clock_timestamp();
  RETURN FOUND;
END $$;

-- Whether this platform can notice a dead client during a statement. It is immutable so that it runs only when a plan is made.
CREATE FUNCTION etl_contract.can_watch_clients()
RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN version() LIKE ANY ('{%linux%,%darwin%,%freebsd%}');
END $$;

-- Bounds the open transaction on the server's side, and makes its commit durable. Every transaction starts with it.
-- A shared advisory lock shows the limit to other sessions, so that evict can end a session that has passed it.
CREATE FUNCTION etl_contract.limit_time(timeout_ms integer)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  -- PL/pgSQL sets up each expression anew in every transaction, which costs more than running it. So one expression does
  -- all the work in the usual case, where the host has left these settings at PostgreSQL's defaults.
  RETURN CASE
    WHEN concat(
        current_setting('statement_timeout'), current_setting('lock_timeout'),
        current_setting('idle_in_transaction_session_timeout'), current_setting('synchronous_commit')
      ) = '000on' AND timeout_ms > 0 AND etl_contract.can_watch_clients()
    THEN concat(
      set_config('statement_timeout', timeout_ms::text, true),
      set_config('lock_timeout', timeout_ms::text, true),
      set_config('idle_in_transaction_session_timeout', timeout_ms::text, true),
      set_config('client_connection_check_interval', '500', true),
      pg_try_advisory_xact_lock_shared(1702128640, timeout_ms))
    ELSE etl_contract.tighten_time_limits(timeout_ms) END;
END $$;

-- Inserts the key. It gives false, without waiting, if the key is committed or in progress.
-- With timeout_ms it first calls limit_time, which saves a statement.
CREATE FUNCTION etl_contract.add_key(timeout_ms integer, key_hash text, key_digest text, key_api text, key_mark text, key_response text, key_names_job boolean, key_result text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  -- The lock keeps the INSERT from waiting for a rival that has inserted the same key and not yet committed.
  IF (timeout_ms IS NULL OR etl_contract.limit_time(timeout_ms) IS NOT NULL)
    AND pg_try_advisory_xact_lock(etl_contract.lock_id(key_hash))
  THEN
    INSERT INTO etl_contract.keys (hash, digest, api, mark, response, names_job, result)
    VALUES (decode(key_hash, 'hex'), decode(key_digest, 'hex'), key_api, key_mark, key_response, key_names_job, key_result)
    ON CONFLICT DO NOTHING;
    RETURN FOUND;
  END IF;
  RETURN false;
END $$;

-- Fails, so that PostgreSQL skips the write that was sent in the same round trip as a key that is taken.
CREATE FUNCTION etl_contract.refuse_taken_key()
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  RAISE 'etl-contract: this idempotency key is taken (a client has retried; nothing is wrong)' USING ERRCODE = 'ET001';
END $$;

CREATE FUNCTION etl_contract.overtaken_until(line bytea)
RETURNS timestamp with time zone LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET enable_sort=off AS $$
BEGIN
  RETURN greatest(
    (SELECT created_at FROM etl_contract.jobs WHERE owner = line AND status = 'SUCCEEDED' ORDER BY created_at DESC LIMIT 1),
    (SELECT created_at FROM etl_contract.jobs WHERE owner = line AND status = 'RUNNING' ORDER BY created_at DESC LIMIT 1),
    (SELECT submitted_at FROM etl_contract.deleted_successes WHERE owner = line));
END $$;

CREATE FUNCTION etl_contract.requeue_jobs(ids uuid[], even_if_overtaken boolean)
RETURNS uuid[] LANGUAGE plpgsql
SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan AS $$
DECLARE
  requeued uuid[];
BEGIN
  -- A job starts only under its line's lock. So a later job has either started, and the next statement sees that, or
  -- will find the requeued job ahead of it.
  PERFORM pg_advisory_xact_lock(etl_contract.line_lock(owner))
  FROM (SELECT DISTINCT owner FROM etl_contract.jobs WHERE id = ANY (ids) ORDER BY owner) lines;
  WITH changed AS (
    UPDATE etl_contract.jobs SET status = 'PENDING', failure_code = NULL, crashes = 0, failures = 0, failing_since = NULL,
      updated_at = clock_timestamp(), due_at = least(created_at, now())
    WHERE id = ANY (ids) AND (status = 'FAILED') IS TRUE
      AND (even_if_overtaken OR (created_at <= etl_contract.overtaken_until(owner)) IS NOT TRUE)
    RETURNING id
  ) SELECT ARRAY(SELECT id FROM changed) INTO requeued;
  RETURN requeued;
END $$;

CREATE FUNCTION etl_contract.forget_jobs()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan AS $$
BEGIN
  IF TG_OP = 'TRUNCATE' THEN
    DELETE FROM etl_contract.keys WHERE names_job;
    RETURN NULL;
  END IF;
  DELETE FROM etl_contract.keys WHERE hash = ANY (ARRAY(SELECT key_hash FROM deleted));

  INSERT INTO etl_contract.deleted_successes AS known (api, owner, submitted_at)
  SELECT api, owner, max(created_at) FROM deleted WHERE status = 'SUCCEEDED' GROUP BY api, owner ORDER BY owner
  ON CONFLICT (owner) DO UPDATE SET submitted_at = greatest(known.submitted_at, excluded.submitted_at);

  -- A deleted job may have held up others.
  INSERT INTO etl_contract.turns (api, owner, due_at)
  SELECT api, owner, clock_timestamp() FROM deleted WHERE status IN ('PENDING', 'RUNNING') GROUP BY api, owner;
  RETURN NULL;
END $$;

CREATE FUNCTION etl_contract.tidy_lines(job_api text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan AS $$
DECLARE
  line bytea;
BEGIN
  DELETE FROM etl_contract.deleted_successes known WHERE api = job_api AND (
    SELECT true FROM etl_contract.jobs
    WHERE owner = known.owner AND status = ANY ('{PENDING,RUNNING,FAILED}'::text[]) AND created_at <= known.submitted_at LIMIT 1) IS NULL;

  FOR line IN SELECT DISTINCT owner FROM etl_contract.turns WHERE api = job_api LOOP
    -- A submission that has not committed may count on a turn. It then holds this lock, so the line is read after it.
    CONTINUE WHEN NOT pg_try_advisory_xact_lock(etl_contract.turn_lock(line));
    DELETE FROM etl_contract.turns
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM etl_contract.turns WHERE owner = line FOR UPDATE SKIP LOCKED))
      AND NOT EXISTS (SELECT FROM etl_contract.line_of(line, 1));
  END LOOP;
END $$;

CREATE FUNCTION etl_contract.list_jobs(job_owner bytea, job_api text, only_status text, before_time timestamp with time zone, before_id uuid, page_size integer)
RETURNS SETOF etl_contract.listed_job LANGUAGE plpgsql STABLE
SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET enable_sort=off AS $$
BEGIN
  IF job_owner IS NOT NULL THEN
    RETURN QUERY (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM etl_contract.jobs
      WHERE owner = job_owner AND status = 'PENDING' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'PENDING') = 'PENDING' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM etl_contract.jobs
      WHERE owner = job_owner AND status = 'RUNNING' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'RUNNING') = 'RUNNING' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM etl_contract.jobs
      WHERE owner = job_owner AND status = 'SUCCEEDED' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'SUCCEEDED') = 'SUCCEEDED' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM etl_contract.jobs
      WHERE owner = job_owner AND status = 'FAILED' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'FAILED') = 'FAILED' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM etl_contract.jobs
      WHERE owner = job_owner AND status = 'CANCELLED' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'CANCELLED') = 'CANCELLED' ORDER BY created_at DESC, id DESC)
    ORDER BY created_at DESC, id DESC LIMIT page_size;
  ELSE
    RETURN QUERY (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM etl_contract.jobs
      WHERE api = job_api AND status = 'PENDING' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'PENDING') = 'PENDING' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM etl_contract.jobs
      WHERE api = job_api AND status = 'RUNNING' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'RUNNING') = 'RUNNING' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM etl_contract.jobs
      WHERE api = job_api AND status = 'SUCCEEDED' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'SUCCEEDED') = 'SUCCEEDED' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM etl_contract.jobs
      WHERE api = job_api AND status = 'FAILED' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'FAILED') = 'FAILED' ORDER BY created_at DESC, id DESC)
    UNION ALL (SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure FROM etl_contract.jobs
      WHERE api = job_api AND status = 'CANCELLED' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, 'CANCELLED') = 'CANCELLED' ORDER BY created_at DESC, id DESC)
    ORDER BY created_at DESC, id DESC LIMIT page_size;
  END IF;
END $$;
