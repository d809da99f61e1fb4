
-- Neither column has a default, so the ledger is not rewritten. A key of version 1 has no mark.
ALTER TABLE @schema@.keys ADD mark text, ADD result text;

CREATE FUNCTION @schema@.insert_key(timeout_ms integer, key_hash text, key_digest text, key_api text, key_mark text,
  key_response text, key_names_job boolean, key_result text) RETURNS text LANGUAGE plpgsql AS $etl$
DECLARE
  -- An assignment is far cheaper than PERFORM.
  ignored text := @schema@.limit_time(timeout_ms);
BEGIN
  IF pg_try_advisory_xact_lock(@schema@.lock_id(key_hash)) THEN
    INSERT INTO @schema@.keys (hash, digest, api, mark, response, names_job, result)
    VALUES (decode(key_hash, 'hex'), decode(key_digest, 'hex'), key_api, key_mark, key_response, key_names_job, key_result)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN RETURN NULL; END IF;
  END IF;
  RAISE 'etl-contract: this idempotency key is taken (a client has retried; nothing is wrong)' USING ERRCODE = 'ET001';
END $etl$;

CREATE FUNCTION @schema@.save_result(key_hash text, key_result text) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
BEGIN
  IF current_setting('transaction_read_only') = 'on' OR pg_client_encoding() <> 'UTF8' THEN
    RAISE 'etl-contract: the settings of the target will be undone first (nothing is wrong)' USING ERRCODE = 'ET003';
  END IF;
  UPDATE @schema@.keys SET result = key_result WHERE hash = decode(key_hash, 'hex');
  RETURN NULL;
END $etl$;

-- In version 1, the first line of the response was the mark of a batch, and a job had none.
CREATE FUNCTION @schema@.read_key(key_hash text, may_evict boolean, OUT key_digest text, OUT key_mark text,
  OUT key_response text, OUT key_result text, OUT evicted boolean) LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
BEGIN
  SELECT encode(digest, 'hex'), coalesce(mark, ''),
    CASE WHEN mark IS NULL AND NOT names_job THEN substr(response, 14) ELSE response END, result
  INTO key_digest, key_mark, key_response, key_result FROM @schema@.keys WHERE hash = decode(key_hash, 'hex');
  IF FOUND THEN
    PERFORM @schema@.await_standby();
  ELSIF may_evict THEN
    evicted := @schema@.evict(key_hash, false);
  END IF;
END $etl$;

-- A server of version 1 that still runs would misread a newer key. It answers 503, and the retry reaches a newer server.
CREATE OR REPLACE FUNCTION @schema@.find_key(key_hash text, may_evict boolean, OUT key_digest text, OUT key_response text,
  OUT evicted boolean) LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
DECLARE
  key_mark text;
BEGIN
  SELECT encode(digest, 'hex'), response, mark INTO key_digest, key_response, key_mark
  FROM @schema@.keys WHERE hash = decode(key_hash, 'hex');
  IF key_mark IS NOT NULL THEN
    RAISE 'etl-contract: a newer release has stored this key' USING ERRCODE = 'object_in_use';
  ELSIF FOUND THEN
    PERFORM @schema@.await_standby();
  ELSIF may_evict THEN
    evicted := @schema@.evict(key_hash, false);
  END IF;
END $etl$;

-- Bounds the open transaction on the server's side. A stricter limit of the host's stays.
-- A shared lock shows the limit to other sessions.
CREATE OR REPLACE FUNCTION @schema@.limit_time(timeout_ms integer) RETURNS text LANGUAGE plpgsql AS $etl$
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
END $etl$;

-- Ends the store's transactions that are past their limit, since no timeout fires for a client that froze within a
-- message. With a name, it ends only the holder of that lock. One that waits for a standby has committed, and is spared.
CREATE OR REPLACE FUNCTION @schema@.evict(name text, even_if_in_time boolean) RETURNS boolean LANGUAGE plpgsql AS $etl$
DECLARE
  named_lock bigint := @schema@.lock_id(name);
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
END $etl$;

CREATE FUNCTION @schema@.refuse_commit() RETURNS text LANGUAGE plpgsql AS $etl$
BEGIN
  RAISE 'etl-contract: a target may not commit; the store does, with the key' USING ERRCODE = 'ET020';
END $etl$;

-- A COMMIT first reads every cursor WITH HOLD to its end, so it fails for as long as this one is open.
CREATE FUNCTION @schema@.guard_work(remaining_ms integer) RETURNS text LANGUAGE plpgsql AS $etl$
DECLARE
  ignored text;
BEGIN
  EXECUTE $sql$DECLARE etl_guard NO SCROLL CURSOR WITH HOLD FOR SELECT @schema@.refuse_commit()$sql$;
  -- At the deadline, the store's ROLLBACK must come before the server hangs up, which not every ORM survives.
  IF current_setting('idle_in_transaction_session_timeout')::interval >= remaining_ms * interval '1 ms' THEN
    ignored := set_config('idle_in_transaction_session_timeout', (remaining_ms + 1000)::text, true);
  END IF;
  RETURN NULL;
END $etl$;

CREATE FUNCTION @schema@.ask_about(relation regclass, query text) RETURNS text LANGUAGE plpgsql AS $etl$
DECLARE
  answer text;
BEGIN
  EXECUTE query INTO answer USING relation;
  RETURN answer;
END $etl$;

-- For an answer that changes only with the table's definition. PostgreSQL calls an immutable function when it makes a
-- plan, and makes a new plan when the table changes. The inner function is volatile, and so sees the latest change.
CREATE FUNCTION @schema@.ask_when_planned(relation regclass, query text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $etl$
BEGIN
  RETURN @schema@.ask_about(relation, query);
END $etl$;

-- is_mid_turn marks a job whose success was not the end of its principal's turn.
ALTER TABLE @schema@.jobs ADD skips_invalid boolean NOT NULL DEFAULT false, ADD is_mid_turn boolean NOT NULL DEFAULT false,
  ADD result text, ADD failure text;
CREATE INDEX jobs_by_age ON @schema@.jobs (api, status, created_at, id);
CREATE INDEX jobs_pending ON @schema@.jobs (owner, due_at) WHERE status = 'PENDING' AND crashes = 0;
ALTER INDEX @schema@.jobs_suspect RENAME TO jobs_crashed;

-- Names the one worker that may stop its other work to run the jobs that have crashed.
CREATE TABLE @schema@.recovery_lease (
  is_only_row boolean PRIMARY KEY DEFAULT true,
  holder uuid NOT NULL,
  ends_at timestamptz NOT NULL
);

-- is_newcomer marks the turn of a line that was empty.
CREATE TABLE @schema@.turns (
  due_at timestamptz NOT NULL,
  id uuid NOT NULL DEFAULT gen_random_uuid(),
  is_newcomer boolean NOT NULL DEFAULT false,
  owner bytea NOT NULL,
  api text COLLATE "C" NOT NULL,
  PRIMARY KEY (owner, id)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);
CREATE INDEX turns_by_due ON @schema@.turns (api, due_at);
CREATE INDEX turns_of_newcomers ON @schema@.turns (api) WHERE is_newcomer;
INSERT INTO @schema@.turns (api, owner, due_at)
SELECT api, owner, min(due_at) FROM @schema@.jobs WHERE status = 'PENDING' GROUP BY api, owner;

-- The start of a line: a job that is running, and then those that wait, oldest first.
CREATE FUNCTION @schema@.line_of(line bytea, length integer) RETURNS SETOF @schema@.jobs LANGUAGE sql STABLE AS $etl$
  (SELECT * FROM @schema@.jobs WHERE owner = line AND status = 'RUNNING' ORDER BY created_at, id LIMIT 1)
  UNION ALL
  (SELECT * FROM @schema@.jobs WHERE owner = line AND status = 'PENDING' ORDER BY created_at, id LIMIT length)
$etl$;

-- Held by a claim that keeps order, so that no two start a job of one line.
CREATE FUNCTION @schema@.line_lock(line bytea) RETURNS bigint LANGUAGE sql STABLE AS $etl$
  SELECT @schema@.lock_id('line ' || encode(line, 'hex'))
$etl$;

-- Shared by transactions that count on a turn that is already there. There are 256, since one may touch many lines.
CREATE FUNCTION @schema@.turn_lock(line bytea) RETURNS bigint LANGUAGE sql STABLE AS $etl$
  SELECT @schema@.lock_id('turn ' || encode(substr(line, 1, 1), 'hex'))
$etl$;

CREATE FUNCTION @schema@.leave_turn() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $etl$
DECLARE
  last_at timestamptz;
BEGIN
  IF TG_OP = 'INSERT' THEN
    SELECT max(newest.created_at) INTO last_at FROM unnest('{PENDING,RUNNING}'::text[]) active, LATERAL (
      SELECT created_at FROM @schema@.jobs WHERE owner = NEW.owner AND status = active ORDER BY created_at DESC LIMIT 1
    ) newest;
    -- A new job comes last in its line, also where the clock is coarse or has been set back. A restored one keeps its time.
    IF NEW.created_at = now() THEN NEW.created_at := greatest(now(), last_at + interval '1 microsecond'); END IF;
  END IF;

  IF OLD.status = 'RUNNING' THEN
    -- The line goes behind all that have waited while this job ran.
    DELETE FROM @schema@.turns
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM @schema@.turns WHERE owner = NEW.owner FOR UPDATE SKIP LOCKED));
  ELSIF NEW.status = 'PENDING' AND pg_try_advisory_xact_lock_shared(@schema@.turn_lock(NEW.owner)) THEN
    PERFORM FROM @schema@.turns WHERE owner = NEW.owner AND (due_at <= clock_timestamp()) IS TRUE LIMIT 1;
    IF FOUND THEN RETURN NEW; END IF;
  END IF;
  INSERT INTO @schema@.turns (api, owner, due_at, is_newcomer)
  VALUES (NEW.api, NEW.owner, clock_timestamp(), TG_OP = 'INSERT' AND last_at IS NULL);
  RETURN NEW;
END $etl$;

CREATE TRIGGER on_submit BEFORE INSERT ON @schema@.jobs FOR EACH ROW WHEN (NEW.status = 'PENDING')
EXECUTE FUNCTION @schema@.leave_turn();
CREATE TRIGGER on_status AFTER UPDATE OF status ON @schema@.jobs FOR EACH ROW WHEN (NEW.status <> 'RUNNING' AND NOT NEW.is_mid_turn)
EXECUTE FUNCTION @schema@.leave_turn();
-- Also for a target that turns triggers off with session_replication_role.
ALTER TABLE @schema@.jobs ENABLE ALWAYS TRIGGER on_submit, ENABLE ALWAYS TRIGGER on_status;

-- Gives the ids of the jobs to start: null if there are none, and an empty array if it has more lines to look at.
-- It is planned under the settings of take_jobs.
CREATE FUNCTION @schema@.take_turn(job_api text, except_owners text[], in_order boolean, max_jobs integer,
  max_records integer) RETURNS uuid[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $etl$
DECLARE
  due_turns CURSOR FOR SELECT owner FROM @schema@.turns WHERE api = job_api AND due_at <= now() ORDER BY due_at;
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
    CONTINUE WHEN in_order AND NOT pg_try_advisory_xact_lock(@schema@.line_lock(turn.owner));
    DELETE FROM @schema@.turns
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM @schema@.turns WHERE owner = turn.owner FOR UPDATE SKIP LOCKED));
    had_turn := FOUND;

    IF in_order THEN
      OPEN line FOR SELECT id, status, due_at, crashes, groupable, context, record_count FROM @schema@.line_of(turn.owner, max_jobs);
    ELSE
      OPEN line FOR SELECT id, status, due_at, crashes, groupable, context, record_count FROM @schema@.jobs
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
    ELSIF ids IS NOT NULL OR NOT pg_try_advisory_xact_lock(@schema@.turn_lock(turn.owner)) THEN
      next_at := clock_timestamp();
    ELSIF in_order THEN
      -- Read afresh, since a job may have been committed just before the lock was got.
      SELECT due_at INTO next_at FROM (SELECT * FROM @schema@.line_of(turn.owner, 1) LIMIT 1) first WHERE crashes = 0;
    ELSE
      SELECT due_at INTO next_at FROM @schema@.jobs WHERE owner = turn.owner AND status = 'PENDING' AND crashes = 0
      ORDER BY due_at LIMIT 1;
    END IF;
    IF next_at IS NOT NULL THEN
      INSERT INTO @schema@.turns (api, owner, due_at) VALUES (job_api, turn.owner, next_at);
    END IF;

    IF ids IS NOT NULL THEN RETURN ids; END IF;
    CONTINUE WHEN NOT had_turn;
    has_cleared := has_cleared OR next_at IS NULL OR next_at > clock_timestamp();
    idle_lines := idle_lines + 1;
    IF idle_lines = 50 THEN RETURN CASE WHEN has_cleared THEN '{}'::uuid[] END; END IF;
  END LOOP;
  RETURN NULL;
END $etl$;

-- Locks and gives the job that may follow a running one within its turn. None may while a newcomer waits.
-- It reads on from the running job, and so not past the index entries of all that have finished since the last vacuum.
-- It is planned under the settings of finish_jobs.
CREATE FUNCTION @schema@.prolong_turn(running_id uuid, turn_start timestamptz, in_order boolean) RETURNS uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $etl$
DECLARE
  next_id uuid;
BEGIN
  IF in_order THEN
    -- A job from after the start of the turn may have to wait for one that has come in ahead of the running job.
    SELECT following.id INTO next_id FROM @schema@.jobs running, LATERAL (
      SELECT id FROM @schema@.jobs WHERE id = (
        SELECT id FROM @schema@.jobs WHERE owner = running.owner AND status = 'PENDING' AND created_at >= running.created_at
        ORDER BY created_at, id LIMIT 1
      ) AND (status = 'PENDING' AND crashes = 0 AND due_at <= now() AND created_at < turn_start) IS TRUE FOR UPDATE SKIP LOCKED
    ) following
    WHERE running.id = running_id AND (SELECT true FROM @schema@.turns WHERE api = running.api AND is_newcomer LIMIT 1) IS NULL;
  ELSE
    SELECT following.id INTO next_id FROM @schema@.jobs running, LATERAL (
      SELECT id FROM @schema@.jobs WHERE owner = running.owner AND status = 'PENDING' AND crashes = 0 AND due_at BETWEEN running.created_at AND now()
      ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED
    ) following
    WHERE running.id = running_id AND (SELECT true FROM @schema@.turns WHERE api = running.api AND is_newcomer LIMIT 1) IS NULL;
  END IF;
  RETURN next_id;
END $etl$;

CREATE TYPE @schema@.claimed_job AS (id uuid, created_at timestamptz, attempts integer, record_count integer,
  correlation_id text, principal text, context text, skips_invalid boolean, result text, failures integer,
  failing_since timestamptz, small_payload text, has_next boolean);

-- Makes jobs RUNNING: the one that is named, or else the next in turn. A row of nulls asks the caller to call again.
CREATE FUNCTION @schema@.take_jobs(job_api text, token uuid, named_id uuid, except_owners text[], in_order boolean,
  is_alone boolean, max_jobs integer, max_records integer) RETURNS SETOF @schema@.claimed_job
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $etl$
DECLARE
  -- A claim that a database crash undoes is harmless, so its commit need not wait for the disk.
  ignored text := set_config('synchronous_commit', 'off', true);
  is_single boolean := max_jobs = 1;
  ids uuid[];
  line bytea;
BEGIN
  IF named_id IS NULL THEN
    ids := @schema@.take_turn(job_api, except_owners, in_order, max_jobs, max_records);
    IF ids IS NULL THEN RETURN; END IF;
  ELSE
    -- IS TRUE leaves the primary key as the only index that fits.
    SELECT ARRAY[id], owner INTO ids, line FROM @schema@.jobs
    WHERE id = named_id AND (api = job_api AND status = 'PENDING' AND (is_alone OR crashes = 0)) IS TRUE;
    IF NOT FOUND OR encode(line, 'hex') = ANY (except_owners) THEN RETURN; END IF;
    IF in_order THEN
      IF NOT pg_try_advisory_xact_lock(@schema@.line_lock(line)) THEN RETURN; END IF;
      IF named_id <> (SELECT id FROM @schema@.line_of(line, 1) LIMIT 1) THEN RETURN; END IF;
    END IF;
  END IF;

  RETURN QUERY
  UPDATE @schema@.jobs job SET status = 'RUNNING', claim = token, attempts = attempts + 1, groupable = false,
    updated_at = clock_timestamp(), due_at = clock_timestamp() + interval '5000 ms'
  WHERE id = ANY (ids) AND (status = 'PENDING') IS TRUE
  RETURNING id, created_at, attempts, record_count, correlation_id, principal, context, skips_invalid, result, failures,
    failing_since, CASE WHEN octet_length(payload) <= 65536 THEN payload END,
    CASE WHEN is_single THEN (
      SELECT true FROM @schema@.jobs WHERE owner = job.owner AND status = 'PENDING' AND created_at >= job.created_at AND id <> job.id
      ORDER BY created_at LIMIT 1) END;
  IF NOT FOUND THEN RETURN NEXT NULL; END IF;
END $etl$;

-- Makes jobs SUCCEEDED. Given the start of their turn, it starts the line's next job in the same commit, if one may follow.
CREATE FUNCTION @schema@.finish_jobs(token uuid, ids uuid[], results jsonb, turn_start timestamptz, in_order boolean)
RETURNS SETOF @schema@.claimed_job LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $etl$
DECLARE
  is_single boolean := true;
  next_id uuid;
  finished integer;
BEGIN
  IF current_setting('transaction_read_only') = 'on' OR pg_client_encoding() <> 'UTF8' THEN
    RAISE 'etl-contract: the settings of the target will be undone first (nothing is wrong)' USING ERRCODE = 'ET003';
  END IF;
  IF turn_start IS NOT NULL THEN next_id := @schema@.prolong_turn(ids[1], turn_start, in_order); END IF;
  UPDATE @schema@.jobs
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
  UPDATE @schema@.jobs job SET status = 'RUNNING', claim = token, attempts = attempts + 1, groupable = false,
    updated_at = clock_timestamp(), due_at = clock_timestamp() + interval '5000 ms'
  WHERE id = next_id AND (status = 'PENDING') IS TRUE
  RETURNING id, created_at, attempts, record_count, correlation_id, principal, context, skips_invalid, result, failures,
    failing_since, CASE WHEN octet_length(payload) <= 65536 THEN payload END,
    CASE WHEN is_single THEN (
      SELECT true FROM @schema@.jobs WHERE owner = job.owner AND status = 'PENDING' AND created_at >= job.created_at AND id <> job.id
      ORDER BY created_at LIMIT 1) END;
END $etl$;

CREATE FUNCTION @schema@.poll_queue(job_api text, in_order boolean, OUT due boolean, OUT crashed_id uuid,
  OUT lease_ending boolean) LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan SET lock_timeout = '5s' AS $etl$
BEGIN
  due := EXISTS (SELECT FROM @schema@.turns WHERE api = job_api AND due_at <= now());
  SELECT id INTO crashed_id FROM @schema@.jobs job
  WHERE api = job_api AND status = 'PENDING' AND crashes > 0 AND due_at <= now()
    AND (NOT in_order OR id = (SELECT head.id FROM @schema@.line_of(job.owner, 1) head LIMIT 1))
  ORDER BY due_at LIMIT 1;
  lease_ending := EXISTS (SELECT FROM @schema@.jobs WHERE api = job_api AND status = 'RUNNING' AND due_at <= now() + interval '5000 ms' / 2);
END $etl$;

CREATE FUNCTION @schema@.lease_recovery(asker uuid, lease_ms integer) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $etl$
BEGIN
  INSERT INTO @schema@.recovery_lease AS lease (holder, ends_at) VALUES (asker, clock_timestamp() + lease_ms * interval '1 ms')
  ON CONFLICT (is_only_row) DO UPDATE SET holder = asker, ends_at = excluded.ends_at
  WHERE lease.holder = asker OR lease.ends_at <= clock_timestamp();
  RETURN FOUND;
END $etl$;

-- A worker of version 1 knows neither order nor skipping. It may finish what it holds, but finds no more work.
-- A function that is replaced must keep the names of its parameters.
CREATE OR REPLACE FUNCTION @schema@.queue_state(job_api text, OUT due boolean, OUT suspect_due boolean,
  OUT lease_ending boolean) LANGUAGE sql AS 'SELECT false, false, false';
CREATE OR REPLACE FUNCTION @schema@.claim_jobs(job_api text, token uuid, only_id uuid, suspect boolean, group_size integer)
RETURNS SETOF @schema@.jobs LANGUAGE plpgsql AS 'BEGIN END';

INSERT INTO @schema@.migrations (version) VALUES (2);
