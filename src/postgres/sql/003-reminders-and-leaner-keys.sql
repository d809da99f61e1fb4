-- Keys and time limits

-- Version 2 must not read a key any more: it would take a note on where the ids are for an id, and answer with it.
ALTER FUNCTION @schema@.read_key(text, boolean) RENAME TO look_up_key;
DROP FUNCTION @schema@.insert_key(integer, text, text, text, text, text, boolean, text);
ALTER FUNCTION @schema@.limit_time(integer) RENAME TO tighten_time_limits;

CREATE FUNCTION @schema@.can_watch_clients() RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $etl$
BEGIN
  RETURN version() LIKE ANY ('{%linux%,%darwin%,%freebsd%}');
END $etl$;

CREATE FUNCTION @schema@.refuse_isolation() RETURNS text LANGUAGE plpgsql AS $etl$
BEGIN
  RAISE 'etl-contract: the store will name its isolation level from now on (nothing is wrong)' USING ERRCODE = 'ET004';
END $etl$;

CREATE FUNCTION @schema@.set_time_limit(timeout_ms text) RETURNS text LANGUAGE sql AS $etl$
  -- This is one expression, so that the planner can put it in the place of the call. It does all the work in the usual case,
  -- where the host has left these settings at PostgreSQL's defaults. The limit comes as text, which saves it three casts.
  SELECT CASE
    WHEN current_setting('transaction_isolation') <> 'read committed' THEN @schema@.refuse_isolation()
    WHEN concat(
        current_setting('statement_timeout'), current_setting('lock_timeout'),
        current_setting('idle_in_transaction_session_timeout'), current_setting('synchronous_commit')
      ) = '000on' AND timeout_ms <> '0' AND @schema@.can_watch_clients()
    THEN concat(
      set_config('statement_timeout', timeout_ms, true),
      set_config('lock_timeout', timeout_ms, true),
      set_config('idle_in_transaction_session_timeout', timeout_ms, true),
      set_config('client_connection_check_interval', '500', true),
      pg_try_advisory_xact_lock_shared(1702128640, timeout_ms::integer))
    ELSE @schema@.tighten_time_limits(timeout_ms::integer) END
$etl$;

CREATE FUNCTION @schema@.limit_time(timeout_ms text) RETURNS text LANGUAGE plpgsql AS $etl$
BEGIN
  RETURN @schema@.set_time_limit(timeout_ms);
END $etl$;

CREATE FUNCTION @schema@.lock_key(timeout_ms text, key_hash text) RETURNS boolean LANGUAGE sql AS $etl$
  SELECT (timeout_ms IS NULL OR @schema@.set_time_limit(timeout_ms) IS NOT NULL)
    AND pg_try_advisory_xact_lock(@schema@.lock_id(key_hash))
$etl$;

CREATE FUNCTION @schema@.add_key(timeout_ms text, key_hash text, key_digest text, key_api text, key_mark text,
  key_response text, key_names_job boolean, key_result text) RETURNS boolean LANGUAGE plpgsql AS $etl$
BEGIN
  IF @schema@.lock_key(timeout_ms, key_hash) THEN
    INSERT INTO @schema@.keys (hash, digest, api, mark, response, names_job, result)
    VALUES (decode(key_hash, 'hex'), decode(key_digest, 'hex'), key_api, key_mark, key_response, key_names_job, key_result)
    ON CONFLICT DO NOTHING;
    RETURN FOUND;
  END IF;
  RETURN false;
END $etl$;

CREATE FUNCTION @schema@.has_key(key_hash text) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $etl$
BEGIN
  PERFORM FROM @schema@.keys WHERE hash = decode(key_hash, 'hex');
  RETURN FOUND;
END $etl$;

CREATE FUNCTION @schema@.refuse_taken_key() RETURNS boolean LANGUAGE plpgsql AS $etl$
BEGIN
  RAISE 'etl-contract: this idempotency key is taken (a client has retried; nothing is wrong)' USING ERRCODE = 'ET001';
END $etl$;

CREATE FUNCTION @schema@.refuse_to_wait_for_ledger() RETURNS boolean LANGUAGE plpgsql AS $etl$
BEGIN
  LOCK TABLE @schema@.keys IN ROW EXCLUSIVE MODE NOWAIT;
  RETURN false;
EXCEPTION WHEN lock_not_available THEN
  RETURN @schema@.refuse_taken_key();
END $etl$;

CREATE OR REPLACE FUNCTION @schema@.save_result(key_hash text, key_result text) RETURNS text LANGUAGE plpgsql
  SET enable_seqscan = off AS $etl$
BEGIN
  IF current_setting('transaction_read_only') = 'on' OR pg_client_encoding() <> 'UTF8' THEN
    RAISE 'etl-contract: the settings of the target will be undone first (nothing is wrong)' USING ERRCODE = 'ET003';
  END IF;
  UPDATE @schema@.keys SET result = key_result WHERE hash = decode(key_hash, 'hex');
  RETURN NULL;
END $etl$;

CREATE FUNCTION @schema@.delay_hang_up(remaining_ms integer) RETURNS text LANGUAGE plpgsql AS $etl$
BEGIN
  RETURN CASE WHEN current_setting('idle_in_transaction_session_timeout')::interval >= remaining_ms * interval '1 ms'
    THEN set_config('idle_in_transaction_session_timeout', (remaining_ms + 1000)::text, true) END;
END $etl$;

CREATE OR REPLACE FUNCTION @schema@.guard_work(remaining_ms integer) RETURNS text LANGUAGE plpgsql AS $etl$
BEGIN
  -- A COMMIT first reads every cursor WITH HOLD to its end, so it fails for as long as this one is open.
  EXECUTE $sql$DECLARE etl_guard NO SCROLL CURSOR WITH HOLD FOR SELECT @schema@.refuse_commit()$sql$;
  RETURN @schema@.delay_hang_up(remaining_ms);
END $etl$;

COMMENT ON TABLE @schema@.keys IS
  'The ledger: one row for each committed idempotency key. The row is inserted in the transaction that writes the batch.';
COMMENT ON COLUMN @schema@.keys.hash IS 'SHA-256 of the API''s name, the principal, the endpoint and the key.';
COMMENT ON COLUMN @schema@.keys.digest IS 'SHA-256 of the batch''s text, which tells a replay from a reused key.';
COMMENT ON COLUMN @schema@.keys.names_job IS 'Whether the key belongs to a job. Such a key is pruned with its job.';
COMMENT ON COLUMN @schema@.keys.response IS 'The id of the job, or what is needed to give the ids of the batch again.';
COMMENT ON COLUMN @schema@.keys.mark IS
  'Random for each request, which can then tell its own commit from an earlier one. Keys of version 1 have none.';
COMMENT ON COLUMN @schema@.keys.result IS 'The target''s receipt, and the records that were rejected.';
COMMENT ON FUNCTION @schema@.set_time_limit IS
  'Bounds the open transaction on the server''s side, and makes its commit durable. Every write starts with it.
A shared advisory lock shows the limit to other sessions, so that evict can end a session that has passed it.
It fails unless the transaction is READ COMMITTED.';
COMMENT ON FUNCTION @schema@.limit_time IS
  'Calls set_time_limit from a plan that the session keeps, which is quicker for a statement that is not prepared.';
COMMENT ON FUNCTION @schema@.lock_key IS
  'Gives false if another transaction has the key. An INSERT of that key would wait for the transaction to end.
With timeout_ms it first sets the time limit, which saves a statement.';
COMMENT ON FUNCTION @schema@.refuse_isolation IS
  'Fails a transaction that was sent without BEGIN, where the default level is not READ COMMITTED. The store sends it again.';
COMMENT ON FUNCTION @schema@.tighten_time_limits IS
  'Does the work of set_time_limit where the host has changed the settings. A stricter limit of the host stays.';
COMMENT ON FUNCTION @schema@.can_watch_clients IS
  'Whether this platform can notice a dead client during a statement. It is immutable so that it runs only when a plan is made.';
COMMENT ON FUNCTION @schema@.add_key IS
  'Calls lock_key and inserts the key. It gives false, without waiting, if the key is committed or in progress.';
COMMENT ON FUNCTION @schema@.delay_hang_up IS
  'Lets the store''s ROLLBACK at the deadline come before the server hangs up, which not every ORM survives.';
COMMENT ON FUNCTION @schema@.has_key IS
  'Whether the key is committed. It is volatile, so it also sees a key whose lock its statement has only just got.';
COMMENT ON FUNCTION @schema@.refuse_taken_key IS
  'Fails, so that PostgreSQL skips the write that was sent in the same round trip as a key that is taken.';
COMMENT ON FUNCTION @schema@.refuse_to_wait_for_ledger IS
  'Is called for a key in progress. It fails if the INSERT after it would have to wait for the ledger, and else gives false.';
COMMENT ON FUNCTION @schema@.save_result IS
  'Stores a result with the key that this transaction has added.
Its plan is kept for the whole session, so it must use the index even if it is made while the table is small.';
COMMENT ON FUNCTION @schema@.look_up_key IS
  'Gives what is committed under a key. If nothing is, may_evict ends a session that holds the key past its time limit.';

-- The queue. schema.sql shows the result, and explains the tables.
--
-- A session keeps the plans of a function, so a plan that was made while a table was small must still suit it when it is
-- large. That is why each function that the store calls turns off every way of reading but an index scan. Helper functions
-- have no such settings, because they run under those of their caller. Where a condition is wrapped in IS TRUE, that keeps
-- the planner from choosing an index for it.

-- Until now, a job that was deleted by hand left its key behind.
DELETE FROM @schema@.keys WHERE names_job AND NOT EXISTS (SELECT FROM @schema@.jobs WHERE key_hash = hash);

DROP TRIGGER on_submit ON @schema@.jobs;
DROP TRIGGER on_status ON @schema@.jobs;
DROP FUNCTION @schema@.take_key, @schema@.find_key, @schema@.queue_state, @schema@.claim_jobs, @schema@.complete_jobs,
  @schema@.recover_jobs, @schema@.poll_queue, @schema@.take_jobs, @schema@.finish_jobs, @schema@.take_turn,
  @schema@.prolong_turn, @schema@.leave_turn, @schema@.turn_lock, @schema@.line_of;
DROP TYPE @schema@.claimed_job;

-- Every statement with which an older release starts or ends a job names this column, and fails from now on. Otherwise
-- a worker that is running a job during the upgrade would miss one of the functions above, and mark that job FAILED.
ALTER TABLE @schema@.jobs RENAME claim TO claim_token;
ALTER TABLE @schema@.jobs DROP is_mid_turn;

ALTER TABLE @schema@.turns RENAME TO reminders;
ALTER INDEX @schema@.turns_pkey RENAME TO reminders_pkey;
ALTER INDEX @schema@.turns_by_due RENAME TO reminders_by_due;
DROP INDEX @schema@.turns_of_newcomers;
CREATE INDEX reminders_of_newcomers ON @schema@.reminders (api, due_at DESC NULLS LAST) WHERE is_newcomer;

-- A server of version 1 did not know these columns, and so did not erase them when it cancelled or completed a job.
UPDATE @schema@.jobs SET failure = NULL, result = CASE WHEN status = 'SUCCEEDED' THEN result END
WHERE principal IS NULL AND (failure IS NOT NULL OR status = 'CANCELLED' AND result IS NOT NULL);

CREATE TABLE @schema@.deleted_successes (
  submitted_at timestamptz NOT NULL,
  owner bytea PRIMARY KEY,
  api text COLLATE "C" NOT NULL
);

-- Jobs used to be pruned in the order in which they ended, failed ones too. So a job can have outlived a later success
-- only if it was requeued, which set failures and crashes back but not attempts. Such a job counts as overtaken.
INSERT INTO @schema@.deleted_successes (api, owner, submitted_at)
SELECT api, owner, max(created_at) FROM @schema@.jobs
WHERE status IN ('PENDING', 'RUNNING', 'FAILED') AND attempts > failures + crashes
  + (status = 'RUNNING' OR status = 'FAILED' AND failure_code <> 'etl_worker_attempts_exhausted')::integer
GROUP BY api, owner;

-- Lines and their reminders

CREATE FUNCTION @schema@.first_in_line(line bytea) RETURNS SETOF @schema@.jobs LANGUAGE sql STABLE AS $etl$
  -- Returns the line's RUNNING job, or else its oldest PENDING one.
  (SELECT * FROM @schema@.jobs WHERE owner = line AND status = 'RUNNING' ORDER BY created_at, id LIMIT 1)
  UNION ALL
  (SELECT * FROM @schema@.jobs WHERE owner = line AND status = 'PENDING' ORDER BY created_at, id LIMIT 1)
  LIMIT 1
$etl$;

CREATE FUNCTION @schema@.reminder_lock(line bytea) RETURNS bigint LANGUAGE sql STABLE AS $etl$
  -- Returns the id of an advisory lock. A transaction holds it shared while it relies on a reminder that is already there.
  -- Whoever wants to leave a line without a reminder must first get it exclusively. One transaction may touch many lines,
  -- so all lines share 256 of these locks.
  SELECT @schema@.lock_id('reminder ' || encode(substr(line, 1, 1), 'hex'))
$etl$;

CREATE FUNCTION @schema@.ensure_reminder(job_api text, line bytea, is_new_line boolean) RETURNS void
LANGUAGE plpgsql AS $etl$
BEGIN
  -- Adds a reminder unless one is due already, so that a backlog does not have a reminder for each of its jobs.
  IF pg_try_advisory_xact_lock_shared(@schema@.reminder_lock(line)) THEN
    PERFORM FROM @schema@.reminders WHERE owner = line AND (due_at <= clock_timestamp()) IS TRUE LIMIT 1;
    IF FOUND THEN RETURN; END IF;
  END IF;
  INSERT INTO @schema@.reminders (api, owner, due_at, is_newcomer) VALUES (job_api, line, clock_timestamp(), is_new_line);
END $etl$;

CREATE FUNCTION @schema@.remove_reminders(line bytea) RETURNS boolean LANGUAGE plpgsql AS $etl$
BEGIN
  -- Removes the line's reminders, except those that another transaction is removing. Returns whether it removed any.
  DELETE FROM @schema@.reminders
  WHERE ctid = ANY (ARRAY(SELECT ctid FROM @schema@.reminders WHERE owner = line FOR UPDATE SKIP LOCKED));
  RETURN FOUND;
END $etl$;

CREATE FUNCTION @schema@.send_to_back(job_api text, line bytea) RETURNS void LANGUAGE plpgsql AS $etl$
BEGIN
  -- Runs when a claim ends, and puts its line behind all the lines that have waited meanwhile.
  PERFORM @schema@.remove_reminders(line);
  INSERT INTO @schema@.reminders (api, owner, due_at) VALUES (job_api, line, clock_timestamp());
END $etl$;

CREATE FUNCTION @schema@.on_submit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
SET enable_sort = off AS $etl$
DECLARE
  last_at timestamptz;
BEGIN
  SELECT max(newest.created_at) INTO last_at FROM unnest('{PENDING,RUNNING}'::text[]) active, LATERAL (
    SELECT created_at FROM @schema@.jobs WHERE owner = NEW.owner AND status = active ORDER BY created_at DESC LIMIT 1
  ) newest;
  -- A new job must come last in its line, even if the clock is coarse or has been set back. A job that is inserted with
  -- a time of its own, as from a backup, keeps that time.
  IF NEW.created_at = now() THEN NEW.created_at := greatest(now(), last_at + interval '1 microsecond'); END IF;
  PERFORM @schema@.ensure_reminder(NEW.api, NEW.owner, last_at IS NULL);
  RETURN NEW;
END $etl$;

CREATE FUNCTION @schema@.on_status() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
BEGIN
  IF OLD.status = 'RUNNING' THEN
    PERFORM @schema@.send_to_back(NEW.api, NEW.owner);
  ELSIF NEW.status = 'PENDING' THEN
    PERFORM @schema@.ensure_reminder(NEW.api, NEW.owner, false);
  ELSE
    -- A job that was waiting has left its line. A claim may just have picked that job and removed the line's reminders.
    -- That claim will now start nothing, so a new reminder is always needed.
    INSERT INTO @schema@.reminders (api, owner, due_at) VALUES (NEW.api, NEW.owner, clock_timestamp());
  END IF;
  RETURN NULL;
END $etl$;

CREATE FUNCTION @schema@.on_delete() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
BEGIN
  -- Runs for a prune, and for a DELETE or TRUNCATE by hand. A job's key goes with the job.
  IF TG_OP = 'TRUNCATE' THEN
    DELETE FROM @schema@.keys WHERE names_job;
    RETURN NULL;
  END IF;
  DELETE FROM @schema@.keys WHERE hash = ANY (ARRAY(SELECT key_hash FROM deleted));

  INSERT INTO @schema@.deleted_successes AS known (api, owner, submitted_at)
  SELECT api, owner, max(created_at) FROM deleted WHERE status = 'SUCCEEDED' GROUP BY api, owner ORDER BY owner
  ON CONFLICT (owner) DO UPDATE SET submitted_at = greatest(known.submitted_at, excluded.submitted_at);

  -- A deleted job may have held up the others in its line.
  INSERT INTO @schema@.reminders (api, owner, due_at)
  SELECT api, owner, clock_timestamp() FROM deleted WHERE status IN ('PENDING', 'RUNNING') GROUP BY api, owner;
  RETURN NULL;
END $etl$;

COMMENT ON FUNCTION @schema@.on_submit IS 'Puts a new job last in its line, and leaves a reminder for the workers.';

CREATE TRIGGER on_submit BEFORE INSERT ON @schema@.jobs FOR EACH ROW WHEN (NEW.status = 'PENDING')
EXECUTE FUNCTION @schema@.on_submit();
CREATE TRIGGER on_status AFTER UPDATE OF status ON @schema@.jobs FOR EACH ROW
WHEN (NEW.status <> 'RUNNING' AND (NEW.status <> 'SUCCEEDED' OR NEW.payload IS NOT NULL))
EXECUTE FUNCTION @schema@.on_status();
CREATE TRIGGER on_delete AFTER DELETE ON @schema@.jobs REFERENCING OLD TABLE AS deleted EXECUTE FUNCTION @schema@.on_delete();
CREATE TRIGGER on_truncate AFTER TRUNCATE ON @schema@.jobs EXECUTE FUNCTION @schema@.on_delete();
-- They must also fire for a target that turns triggers off with session_replication_role.
ALTER TABLE @schema@.jobs ENABLE ALWAYS TRIGGER on_submit, ENABLE ALWAYS TRIGGER on_status,
  ENABLE ALWAYS TRIGGER on_delete, ENABLE ALWAYS TRIGGER on_truncate;

-- Claims

CREATE FUNCTION @schema@.next_group(line bytea, in_order boolean, from_time timestamptz, until_time timestamptz,
  max_jobs integer, max_records integer) RETURNS uuid[] LANGUAGE plpgsql AS $etl$
-- Returns the ids of the line's next jobs that may share a transaction, oldest first, or null if no job may start.
-- It reads the line from from_time on. With in_order, the caller must hold the line's lock, and the group ends before
-- the first job that may not start yet or was submitted after until_time.
DECLARE
  waiting refcursor;
  head record;
  job record;
  ids uuid[];
  records integer;
BEGIN
  IF in_order THEN
    OPEN waiting FOR
    SELECT id, groupable, context, record_count, crashes = 0 AND due_at <= now() AND created_at < until_time AS may_start
    FROM @schema@.jobs WHERE owner = line AND status = 'PENDING' AND created_at >= from_time ORDER BY created_at, id;
  ELSE
    OPEN waiting FOR
    SELECT id, groupable, context, record_count, true AS may_start
    FROM @schema@.jobs WHERE owner = line AND status = 'PENDING' AND crashes = 0 AND due_at BETWEEN from_time AND now()
    ORDER BY due_at FOR UPDATE SKIP LOCKED;
  END IF;

  FETCH waiting INTO head;
  IF head.may_start THEN
    ids := ARRAY[head.id];
    records := head.record_count;
    WHILE head.groupable AND cardinality(ids) < max_jobs LOOP
      FETCH waiting INTO job;
      records := records + job.record_count;
      EXIT WHEN NOT FOUND OR NOT job.may_start OR NOT job.groupable OR records > max_records
        OR job.context IS DISTINCT FROM head.context;
      ids := ids || job.id;
    END LOOP;
  END IF;
  CLOSE waiting;
  RETURN ids;
END $etl$;

CREATE FUNCTION @schema@.next_due_time(line bytea, in_order boolean) RETURNS timestamptz LANGUAGE plpgsql AS $etl$
BEGIN
  -- Returns when to look again at a line in which no job could start, or null if it needs no reminder. It needs none if
  -- it is empty or waits for a job that has crashed, which poll_queue finds without a reminder.
  IF NOT pg_try_advisory_xact_lock(@schema@.reminder_lock(line)) THEN
    -- A job that is not committed yet may rely on the reminder that the caller has removed.
    RETURN clock_timestamp();
  ELSIF in_order THEN
    RETURN (SELECT due_at FROM @schema@.first_in_line(line) WHERE crashes = 0);
  END IF;
  RETURN (SELECT due_at FROM @schema@.jobs WHERE owner = line AND status = 'PENDING' AND crashes = 0 ORDER BY due_at LIMIT 1);
END $etl$;

CREATE FUNCTION @schema@.pick_jobs(job_api text, except_lines text[], in_order boolean, except_loads boolean,
  bookmark timestamptz, max_jobs integer, max_records integer) RETURNS uuid[]
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
SET enable_sort = off AS $etl$
-- Begins a claim: returns the next group of the line that has waited longest, or null if no job may start.
-- To bound its locks and its time, it stops after 50 lines in which no job could start. It then returns an empty array,
-- which asks the worker to try again.
DECLARE
  -- Lines that wait for a worker with room for a load come first. The reminders before the bookmark from poll_queue come
  -- last, because nearly all of them have been removed.
  due_reminders CURSOR FOR
    (SELECT owner AS line FROM @schema@.reminders WHERE api = job_api AND due_at >= 'infinity' AND NOT except_loads
    ORDER BY due_at)
    UNION ALL
    (SELECT owner FROM @schema@.reminders WHERE api = job_api AND due_at BETWEEN bookmark AND now() ORDER BY due_at)
    UNION ALL
    (SELECT owner FROM @schema@.reminders WHERE api = job_api AND due_at < least(bookmark, now()) ORDER BY due_at);
  had_reminder boolean;
  is_running boolean;
  awaits_room boolean;
  ids uuid[];
  next_at timestamptz;
  idle_lines integer := 0;
  has_made_progress boolean := false;
BEGIN
  -- A claim that a database crash undoes is harmless, so its commit need not wait for the disk.
  PERFORM set_config('synchronous_commit', 'off', true);
  FOR due IN due_reminders LOOP
    CONTINUE WHEN encode(due.line, 'hex') = ANY (except_lines);
    CONTINUE WHEN in_order AND NOT pg_try_advisory_xact_lock(@schema@.line_lock(due.line));

    -- Remove the reminders before reading the line, so that any change that we do not see leaves a new one. The
    -- transaction that removes them must also leave the next one.
    had_reminder := @schema@.remove_reminders(due.line);
    is_running := in_order AND (
      SELECT true FROM @schema@.jobs WHERE owner = due.line AND status = 'RUNNING' ORDER BY created_at LIMIT 1) IS NOT NULL;
    IF NOT is_running THEN
      ids := @schema@.next_group(due.line, in_order, '-infinity', 'infinity', max_jobs, max_records);
    END IF;
    IF except_loads THEN
      SELECT is_load INTO awaits_room FROM @schema@.jobs WHERE id = ids[1];
      IF awaits_room THEN ids := NULL; END IF;
    END IF;

    next_at := CASE
      WHEN NOT had_reminder THEN NULL
      WHEN awaits_room THEN 'infinity'
      -- The end of the claim that has the line will leave a reminder.
      WHEN in_order AND (is_running OR ids IS NOT NULL) THEN NULL
      -- Without order, another worker may start the line's next job at once.
      WHEN ids IS NOT NULL THEN clock_timestamp()
      ELSE @schema@.next_due_time(due.line, in_order) END;
    IF next_at IS NOT NULL THEN
      INSERT INTO @schema@.reminders (api, owner, due_at) VALUES (job_api, due.line, next_at);
    END IF;
    IF ids IS NOT NULL THEN RETURN ids; END IF;

    CONTINUE WHEN NOT had_reminder;
    -- If all these lines are due again at once, another try would only find the same ones.
    has_made_progress := has_made_progress OR next_at IS NULL OR next_at > clock_timestamp();
    idle_lines := idle_lines + 1;
    IF idle_lines = 50 THEN RETURN CASE WHEN has_made_progress THEN '{}'::uuid[] END; END IF;
  END LOOP;
  RETURN NULL;
END $etl$;

CREATE FUNCTION @schema@.pick_named_job(job_api text, except_lines text[], in_order boolean, job_id uuid, is_alone boolean)
RETURNS uuid[] LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
SET enable_sort = off AS $etl$
-- Begins a claim on one job, even if its backoff has not passed. Returns null if the job may not start.
DECLARE
  line bytea;
BEGIN
  PERFORM set_config('synchronous_commit', 'off', true);
  SELECT owner INTO line FROM @schema@.jobs
  WHERE id = job_id AND (api = job_api AND status = 'PENDING' AND (is_alone OR crashes = 0)) IS TRUE;
  IF NOT FOUND OR encode(line, 'hex') = ANY (except_lines) THEN RETURN NULL; END IF;
  IF in_order THEN
    IF NOT pg_try_advisory_xact_lock(@schema@.line_lock(line)) THEN RETURN NULL; END IF;
    IF job_id <> (SELECT id FROM @schema@.first_in_line(line)) THEN RETURN NULL; END IF;
  END IF;
  RETURN ARRAY[job_id];
END $etl$;

CREATE FUNCTION @schema@.start_jobs(token uuid, ids uuid[], looks_ahead boolean) RETURNS TABLE (facts text, small_payload text)
LANGUAGE plpgsql STRICT SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $etl$
-- Makes the jobs RUNNING with a lease of 5 seconds, and returns them. The ids come from pick_jobs, pick_named_job or
-- continue_claim. If there are none or all were cancelled meanwhile, it returns a row of nulls, which means "try again".
-- With looks_ahead, the facts of the last job end with the time if another job waits behind it.
-- A payload over 64 KiB is left out and read after the commit, so that if it kills the worker, the crash is counted.
BEGIN
  RETURN QUERY
  UPDATE @schema@.jobs job SET status = 'RUNNING', claim_token = token, attempts = attempts + 1, groupable = false,
    updated_at = clock_timestamp(), due_at = clock_timestamp() + interval '5 s'
  WHERE id = ANY (ids) AND (status = 'PENDING') IS TRUE
  RETURNING json_build_array(
      id, attempts, record_count, correlation_id, principal, context, skips_invalid, result, failures,
      1000 * date_part('epoch', now() - failing_since), array_position(ids, id), encode(owner, 'hex'), created_at,
      CASE WHEN looks_ahead AND id = ids[cardinality(ids)] THEN (
        SELECT now() FROM @schema@.jobs
        WHERE owner = job.owner AND status = 'PENDING' AND created_at >= job.created_at AND id <> job.id
        ORDER BY created_at LIMIT 1) END)::text,
    CASE WHEN octet_length(payload) <= 65536 THEN payload END;
  IF NOT FOUND THEN RETURN NEXT; END IF;
END $etl$;

CREATE FUNCTION @schema@.finish_jobs(token uuid, ids uuid[], results jsonb) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $etl$
-- Makes the jobs SUCCEEDED in the transaction that has written their rows. The caller must then call continue_claim.
DECLARE
  finished integer;
BEGIN
  IF current_setting('transaction_read_only') = 'on' OR pg_client_encoding() <> 'UTF8' THEN
    RAISE 'etl-contract: the settings of the target will be undone first (nothing is wrong)' USING ERRCODE = 'ET003';
  END IF;
  UPDATE @schema@.jobs
  SET status = 'SUCCEEDED', claim_token = NULL, principal = NULL, context = NULL, payload = NULL, failure = NULL,
    result = results ->> (array_position(ids, id) - 1), updated_at = clock_timestamp(), due_at = clock_timestamp()
  WHERE id = ANY (ids) AND claim_token = token;
  GET DIAGNOSTICS finished = ROW_COUNT;
  -- The COMMIT comes in the same round trip, so only an error can keep it from running.
  IF finished < cardinality(ids) THEN
    RAISE 'etl-contract: this job was cancelled or taken over, so its rows are rolled back' USING ERRCODE = 'ET002';
  END IF;
  RETURN true;
END $etl$;

CREATE FUNCTION @schema@.continue_claim(job_api text, line bytea, last_created_at timestamptz, claim_start timestamptz,
  in_order boolean, bookmark timestamptz, max_jobs integer, max_records integer) RETURNS uuid[]
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET plan_cache_mode = force_generic_plan SET enable_sort = off AS $etl$
-- Returns the claim's next group, or ends the claim and returns null. A null claim_start means that the worker wants no
-- more jobs. A claim also ends as soon as a newcomer waits.
DECLARE
  ids uuid[];
BEGIN
  IF claim_start IS NOT NULL THEN
    -- Only the index reminders_of_newcomers has this order, so no other can be chosen.
    PERFORM FROM @schema@.reminders WHERE api = job_api AND is_newcomer AND due_at >= bookmark
    ORDER BY due_at DESC NULLS LAST LIMIT 1;
    IF NOT FOUND AND (NOT in_order OR pg_try_advisory_xact_lock(@schema@.line_lock(line))) THEN
      -- Reading on from the last job avoids the dead index entries of all the jobs before it. But it also misses a job
      -- that has entered the line further up during this claim, by a requeue or a slow commit. A job that was submitted
      -- after that one must wait for it, so a claim only goes on to jobs that are older than the claim.
      ids := @schema@.next_group(line, in_order, last_created_at, claim_start, max_jobs, max_records);
    END IF;
  END IF;
  IF ids IS NULL THEN PERFORM @schema@.send_to_back(job_api, line); END IF;
  RETURN ids;
END $etl$;

CREATE FUNCTION @schema@.poll_queue(job_api text, in_order boolean, OUT due boolean, OUT bookmark timestamptz,
  OUT crashed_id uuid, OUT lease_ending boolean) LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
SET enable_sort = off SET lock_timeout = '5s' AS $etl$
-- Tells a worker, without writing anything, whether to try a claim, which job that has crashed may start, and whether
-- recover_jobs has something to do.
-- While a long transaction holds back vacuum, removed reminders stay in the indexes, and each claim would read them all.
-- So claims start at the bookmark, which is the time of the oldest reminder. It is at least a second old, so that it also
-- comes before the reminders that are about to be committed.
BEGIN
  SELECT due_at INTO bookmark FROM @schema@.reminders WHERE api = job_api AND due_at <= now() ORDER BY due_at LIMIT 1;
  due := FOUND OR (
    SELECT true FROM @schema@.reminders WHERE api = job_api AND due_at >= 'infinity' ORDER BY due_at LIMIT 1) IS NOT NULL;
  bookmark := least(bookmark, now() - interval '1 s');
  SELECT id INTO crashed_id FROM @schema@.jobs job
  WHERE api = job_api AND status = 'PENDING' AND crashes > 0 AND due_at <= now()
    AND (NOT in_order OR id = (SELECT head.id FROM @schema@.first_in_line(job.owner) head))
  ORDER BY due_at LIMIT 1;
  lease_ending := EXISTS (
    SELECT FROM @schema@.jobs WHERE api = job_api AND status = 'RUNNING' AND due_at <= now() + interval '2.5 s');
END $etl$;

CREATE FUNCTION @schema@.recover_jobs(job_api text, max_crashes integer, exhausted_code text) RETURNS SETOF @schema@.jobs
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
-- Takes jobs back from dead workers, counts their crashes, and returns them.
-- While a job runs, its transaction holds an advisory lock on the claim's token, which vanishes with the connection. As
-- long as that lock is held, this function renews the job's lease. The lease covers the moments between a live worker's
-- transactions, as when it records a failure. A job with neither lock nor lease has lost its worker.
DECLARE
  job record;
BEGIN
  -- A frozen session may have locked a job's row, which the loop would skip, so end such sessions first.
  PERFORM @schema@.evict(NULL, false);
  FOR job IN
    SELECT id, claim_token, due_at FROM @schema@.jobs
    WHERE api = job_api AND status = 'RUNNING' AND due_at <= now() + interval '2.5 s' FOR UPDATE SKIP LOCKED
  LOOP
    IF NOT pg_try_advisory_xact_lock_shared(@schema@.lock_id(job.claim_token::text)) THEN
      UPDATE @schema@.jobs SET due_at = clock_timestamp() + interval '5 s' WHERE id = job.id;
    ELSIF job.due_at <= now() THEN
      RETURN QUERY
      UPDATE @schema@.jobs SET crashes = crashes + 1, claim_token = NULL, updated_at = clock_timestamp(),
        status = CASE WHEN crashes + 1 < max_crashes THEN 'PENDING' ELSE 'FAILED' END,
        due_at = CASE WHEN crashes + 1 < max_crashes THEN created_at ELSE clock_timestamp() END,
        failure_code = CASE WHEN crashes + 1 >= max_crashes THEN exhausted_code END
      WHERE id = job.id RETURNING *;
    END IF;
  END LOOP;
END $etl$;

-- Requeueing, pruning and listing

CREATE FUNCTION @schema@.overtaken_until(line bytea) RETURNS timestamptz
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
SET enable_sort = off AS $etl$
BEGIN
  -- A FAILED job of this line is overtaken if it was submitted at or before the time that this function returns.
  RETURN greatest(
    (SELECT created_at FROM @schema@.jobs WHERE owner = line AND status = 'SUCCEEDED' ORDER BY created_at DESC LIMIT 1),
    (SELECT created_at FROM @schema@.jobs WHERE owner = line AND status = 'RUNNING' ORDER BY created_at DESC LIMIT 1),
    (SELECT submitted_at FROM @schema@.deleted_successes WHERE owner = line));
END $etl$;

CREATE FUNCTION @schema@.requeue_jobs(ids uuid[], even_if_overtaken boolean) RETURNS uuid[] LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
-- Makes those of the jobs PENDING that are FAILED and may run again, and returns their ids.
DECLARE
  requeued uuid[];
BEGIN
  -- A job starts only under its line's lock. So a later job has either started, which the next statement sees, or it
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

CREATE FUNCTION @schema@.tidy_lines(job_api text) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $etl$
-- Runs after a prune, and removes the rows of deleted_successes and reminders that no job needs any more.
DECLARE
  line bytea;
BEGIN
  DELETE FROM @schema@.deleted_successes known WHERE api = job_api AND (
    SELECT true FROM @schema@.jobs
    WHERE owner = known.owner AND status IN ('PENDING', 'RUNNING', 'FAILED') AND created_at <= known.submitted_at LIMIT 1
  ) IS NULL;

  FOR line IN SELECT DISTINCT owner FROM @schema@.reminders WHERE api = job_api LOOP
    CONTINUE WHEN NOT pg_try_advisory_xact_lock(@schema@.reminder_lock(line));
    -- One statement reads the line and its reminders, so it cannot remove the reminder of a job that it has not seen.
    DELETE FROM @schema@.reminders
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM @schema@.reminders WHERE owner = line FOR UPDATE SKIP LOCKED))
      AND NOT EXISTS (SELECT FROM @schema@.first_in_line(line));
  END LOOP;
END $etl$;

CREATE TYPE @schema@.listed_job AS (id uuid, created_at timestamptz, updated_at timestamptz, attempts integer, crashes integer,
  record_count integer, skips_invalid boolean, status text, failure_code text, correlation_id text, principal text, failure text);

CREATE FUNCTION @schema@.jobs_with_status(wanted text) RETURNS SETOF @schema@.jobs LANGUAGE sql STABLE AS $etl$
  -- Returns the jobs with that status, or all jobs for null. The indexes are in order of time only within each status. So
  -- each status has a scan of its own, which PostgreSQL merges while it reads little more than the page that is asked for.
  (SELECT * FROM @schema@.jobs WHERE status = 'PENDING' AND coalesce(wanted = 'PENDING', true) ORDER BY created_at DESC, id DESC)
  UNION ALL
  (SELECT * FROM @schema@.jobs WHERE status = 'RUNNING' AND coalesce(wanted = 'RUNNING', true) ORDER BY created_at DESC, id DESC)
  UNION ALL
  (SELECT * FROM @schema@.jobs WHERE status = 'SUCCEEDED' AND coalesce(wanted = 'SUCCEEDED', true) ORDER BY created_at DESC, id DESC)
  UNION ALL
  (SELECT * FROM @schema@.jobs WHERE status = 'FAILED' AND coalesce(wanted = 'FAILED', true) ORDER BY created_at DESC, id DESC)
  UNION ALL
  (SELECT * FROM @schema@.jobs WHERE status = 'CANCELLED' AND coalesce(wanted = 'CANCELLED', true) ORDER BY created_at DESC, id DESC)
$etl$;

CREATE FUNCTION @schema@.list_jobs(line bytea, job_api text, only_status text, before_time timestamptz, before_id uuid,
  page_size integer) RETURNS SETOF @schema@.listed_job LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
SET enable_sort = off AS $etl$
BEGIN
  -- Returns a page of one principal's jobs, newest first. If line is null, it returns a page of all the API's jobs.
  IF line IS NOT NULL THEN
    RETURN QUERY SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code,
      correlation_id, principal, failure
    FROM @schema@.jobs_with_status(only_status) WHERE owner = line AND (created_at, id) < (before_time, before_id)
    ORDER BY created_at DESC, id DESC LIMIT page_size;
  ELSE
    RETURN QUERY SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code,
      correlation_id, principal, failure
    FROM @schema@.jobs_with_status(only_status) WHERE api = job_api AND (created_at, id) < (before_time, before_id)
    ORDER BY created_at DESC, id DESC LIMIT page_size;
  END IF;
END $etl$;

-- Comments for schema.sql

COMMENT ON TABLE @schema@.migrations IS 'The migrations that have been applied.';

COMMENT ON TABLE @schema@.jobs IS
'One row for each job. A principal''s RUNNING jobs and then its PENDING ones, oldest first, are its line.
A worker claims a line with pick_jobs, and runs it one group at a time. A group is the job or jobs of one transaction.
start_jobs makes the group RUNNING, which is committed before the target is called, so that a crash can be counted.
finish_jobs makes it SUCCEEDED together with the target''s rows, and continue_claim may pick the next group for that commit to start.';
COMMENT ON COLUMN @schema@.jobs.due_at IS
'When a PENDING job may run, when the lease of a RUNNING job ends, or when any other job finished.';
COMMENT ON COLUMN @schema@.jobs.failing_since IS 'The time of the first transient failure, at which the retry budget starts.';
COMMENT ON COLUMN @schema@.jobs.claim_token IS 'The random id of the claim that runs the job. Only that claim can finish it.';
COMMENT ON COLUMN @schema@.jobs.groupable IS 'Whether the job is small and has never started, so that it may join a group.';
COMMENT ON COLUMN @schema@.jobs.owner IS
'A hash of the API''s name and the principal. It identifies the line, and stays when the principal is erased.';
COMMENT ON COLUMN @schema@.jobs.result IS
'The receipt and the rejected records. Until the job has run, it holds what was known at its submission.';
COMMENT ON COLUMN @schema@.jobs.failure IS 'Why the last attempt failed, as JSON.';
COMMENT ON TRIGGER on_status ON @schema@.jobs IS
'It does not fire for finish_jobs, which erases the payload, because continue_claim leaves that reminder when the claim ends.';

COMMENT ON TABLE @schema@.reminders IS
'A reminder says when a worker should look at a line. Workers go through the reminders that are due, oldest first. So lines
are served in rotation, and a claim reads neither a backlog nor the lines that wait out a backoff.
An extra reminder is harmless, but a missing one would strand its line. So triggers leave one with every change that may
let a job start, whoever makes it.
Like deleted_successes and recovery_lease, it is touched only under SECURITY DEFINER functions, and so needs no grants.
None of those functions may return a payload or a principal.';
COMMENT ON COLUMN @schema@.reminders.due_at IS
'It is infinity if the line''s next job is a load for which a worker had no room. Only claims with such room then read it.';
COMMENT ON COLUMN @schema@.reminders.is_newcomer IS
'Whether the line was empty before. While such a reminder waits, every claim of the API ends after its current group.';

COMMENT ON TABLE @schema@.deleted_successes IS
'For each principal, when it submitted the newest of its jobs that have succeeded and since been deleted. Its older FAILED
jobs stay overtaken by that one. A prune removes the row once the principal has no older job that could still run.';

COMMENT ON TABLE @schema@.recovery_lease IS
'Its only row names the one worker that may stop its other work to run the jobs that have crashed.';
COMMENT ON FUNCTION @schema@.lease_recovery IS 'Takes or renews recovery_lease. Returns false while another worker has it.';
COMMENT ON FUNCTION @schema@.line_lock IS
'Returns the id of the advisory lock under which a line''s jobs are started in order, or requeued.';

COMMENT ON FUNCTION @schema@.lock_id IS
'Returns the id of the advisory lock with that name. It differs from schema to schema, so that stores do not block each other.';
COMMENT ON FUNCTION @schema@.evict IS
'Ends the store''s transactions that are past their time limit, since no timeout fires for a client that froze within a
message. Given a name, it ends only the holder of that lock. It spares one that waits for a standby, which has committed.';
COMMENT ON FUNCTION @schema@.await_standby IS
'What this transaction has read may not have reached the standby yet. This writes WAL, so that its commit waits for that.';
COMMENT ON FUNCTION @schema@.guard_work IS
'Makes any COMMIT that a target sends fail, until the store has closed the cursor etl_guard.';
COMMENT ON FUNCTION @schema@.refuse_commit IS 'Raises the error of guard_work.';
COMMENT ON FUNCTION @schema@.ask_about IS 'Runs a query about a table for ask_when_planned. It is volatile, so it sees the latest change.';
COMMENT ON FUNCTION @schema@.ask_when_planned IS
'Answers a question whose answer changes only with the table''s definition. PostgreSQL calls an immutable function when it
makes a plan, and makes a new plan when the table changes, so the statements of tableTarget get the answer for free.';

-- Loads

ALTER TABLE @schema@.jobs ADD is_load boolean NOT NULL DEFAULT false;

CREATE TABLE @schema@.loads (
  last_part_at timestamptz NOT NULL DEFAULT now(),
  bytes bigint NOT NULL DEFAULT 0,
  job_id uuid,
  is_snapshot boolean NOT NULL DEFAULT false,
  is_superseded boolean NOT NULL DEFAULT false,
  key_hash bytea PRIMARY KEY,
  owner bytea NOT NULL,
  api text COLLATE "C" NOT NULL
);
CREATE INDEX loads_by_owner ON @schema@.loads (owner);
CREATE INDEX loads_without_job ON @schema@.loads (api, last_part_at) WHERE job_id IS NULL;

CREATE TABLE @schema@.load_parts (
  record_count integer NOT NULL,
  key_hash bytea NOT NULL REFERENCES @schema@.loads ON DELETE CASCADE,
  id text COLLATE "C" NOT NULL,
  payload text NOT NULL,
  notes text,
  PRIMARY KEY (key_hash, id)
);

-- PostgreSQL's default compression would take longer than all else that a load does.
DO $etl$ BEGIN
  ALTER TABLE @schema@.load_parts ALTER payload SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
  ALTER TABLE @schema@.load_parts ALTER payload SET STORAGE EXTERNAL;
END $etl$;

COMMENT ON TABLE @schema@.loads IS
'One row for each load, from its first part until its job''s payload is erased. A load that gets no job expires.';
COMMENT ON COLUMN @schema@.loads.bytes IS 'The sum of the sizes of its parts'' payloads.';
COMMENT ON COLUMN @schema@.loads.is_superseded IS 'Whether this is a snapshot, and a later one of its principal has succeeded.';
COMMENT ON TABLE @schema@.load_parts IS 'The batches of loads. Their order is in the payload of the load''s job.';
COMMENT ON COLUMN @schema@.load_parts.id IS 'SHA-256 of the text that was sent, in hex.';
COMMENT ON COLUMN @schema@.load_parts.notes IS 'Which values were dates or bigints, as JSON.';

CREATE FUNCTION @schema@.lock_uploads(line bytea, expired_until timestamptz) RETURNS void LANGUAGE plpgsql AS $etl$
BEGIN
  -- Waits until no other transaction adds to the principal's loads, and then removes those that have expired.
  PERFORM pg_advisory_xact_lock(@schema@.lock_id('uploads ' || encode(line, 'hex')));
  DELETE FROM @schema@.loads WHERE owner = line AND job_id IS NULL AND last_part_at <= expired_until;
END $etl$;

CREATE FUNCTION @schema@.add_part(
  load_api text, line bytea, load_key bytea, part_id text, part_payload text, part_record_count integer, part_notes text,
  max_bytes bigint, expired_until timestamptz
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $etl$
-- Stores a part, unless it is there already or the key has its job. Returns false if the principal has no room for it.
DECLARE
  held bigint;
BEGIN
  PERFORM @schema@.lock_uploads(line, expired_until);
  IF EXISTS (SELECT FROM @schema@.keys WHERE hash = load_key) THEN RETURN true; END IF;
  -- A part that is sent again only puts off the expiry of its load.
  UPDATE @schema@.loads SET last_part_at = now()
  WHERE key_hash = load_key AND EXISTS (SELECT FROM @schema@.load_parts WHERE key_hash = load_key AND id = part_id);
  IF FOUND THEN RETURN true; END IF;

  SELECT coalesce(sum(bytes), 0) INTO held FROM @schema@.loads
  WHERE owner = line AND (job_id IS NULL OR (SELECT status FROM @schema@.jobs WHERE id = job_id) <> 'FAILED');
  IF held + octet_length(part_payload) > max_bytes THEN RETURN false; END IF;

  INSERT INTO @schema@.loads AS known (key_hash, api, owner, bytes) VALUES (load_key, load_api, line, octet_length(part_payload))
  ON CONFLICT (key_hash) DO UPDATE SET bytes = known.bytes + excluded.bytes, last_part_at = now();
  INSERT INTO @schema@.load_parts (key_hash, id, payload, record_count, notes)
  VALUES (load_key, part_id, part_payload, part_record_count, part_notes);
  RETURN true;
END $etl$;

CREATE FUNCTION @schema@.attach_parts(new_job uuid, part_ids text[], as_snapshot boolean, expired_until timestamptz)
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $etl$
-- Makes a load of the job that this transaction has inserted. Returns false if a part is missing, and the caller must
-- then roll back.
DECLARE
  job record;
  listed record;
BEGIN
  SELECT api, owner, key_hash INTO job FROM @schema@.jobs WHERE id = new_job;
  PERFORM @schema@.lock_uploads(job.owner, expired_until);
  INSERT INTO @schema@.loads (key_hash, api, owner, job_id, is_snapshot) VALUES (job.key_hash, job.api, job.owner, new_job, as_snapshot)
  ON CONFLICT (key_hash) DO UPDATE SET job_id = new_job, is_snapshot = as_snapshot;

  SELECT count(records) AS parts, coalesce(sum(records), 0) AS records INTO listed FROM (
    SELECT (SELECT record_count FROM @schema@.load_parts WHERE key_hash = job.key_hash AND id = part_id) AS records
    FROM unnest(part_ids) part_id) parts;
  IF listed.parts < cardinality(part_ids) THEN RETURN false; END IF;

  WITH unlisted AS (
    DELETE FROM @schema@.load_parts WHERE key_hash = job.key_hash AND id NOT IN (SELECT unnest(part_ids))
    RETURNING octet_length(payload) AS size
  ) UPDATE @schema@.loads SET bytes = bytes - (SELECT coalesce(sum(size), 0) FROM unlisted) WHERE key_hash = job.key_hash;
  UPDATE @schema@.jobs SET is_load = true, groupable = false, record_count = listed.records WHERE id = new_job;
  RETURN true;
END $etl$;

CREATE FUNCTION @schema@.is_running(job_id uuid, token uuid) RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $etl$
BEGIN
  -- Tells whether a claim still has the job. It is volatile, so even within a cursor it sees the latest change.
  RETURN EXISTS (SELECT FROM @schema@.jobs WHERE id = job_id AND claim_token = token);
END $etl$;

CREATE FUNCTION @schema@.open_load(load_job uuid, part_ids text[]) RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off AS $etl$
-- Opens the cursor etl_parts, which has a row for each of the parts. For a snapshot that is superseded, it returns false.
DECLARE
  job record;
  parts refcursor := 'etl_parts';
BEGIN
  -- This lock tells evict that the transaction may last for as long as it goes on sending statements.
  PERFORM pg_advisory_xact_lock_shared(1702128641, 0);
  SELECT owner, key_hash, claim_token INTO job FROM @schema@.jobs WHERE id = load_job;
  -- A principal's snapshots run one at a time, even where its jobs have no order.
  PERFORM pg_advisory_xact_lock(@schema@.lock_id('snapshot ' || encode(job.owner, 'hex')))
  FROM @schema@.loads WHERE key_hash = job.key_hash AND is_snapshot;
  IF (SELECT is_superseded FROM @schema@.loads WHERE key_hash = job.key_hash) THEN RETURN false; END IF;

  -- These are subqueries because, for a join, a SCROLL cursor would keep a copy of every part that it has fetched.
  OPEN parts SCROLL FOR
  SELECT @schema@.is_running(load_job, job.claim_token)::text AS is_running,
    (SELECT payload FROM @schema@.load_parts WHERE key_hash = job.key_hash AND id = part_id),
    (SELECT record_count::text FROM @schema@.load_parts WHERE key_hash = job.key_hash AND id = part_id),
    (SELECT notes FROM @schema@.load_parts WHERE key_hash = job.key_hash AND id = part_id)
  FROM unnest(part_ids) part_id;
  RETURN true;
END $etl$;

CREATE FUNCTION @schema@.on_load_end() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $etl$
DECLARE
  was_snapshot boolean;
BEGIN
  -- Erases a load together with its job's payload. A snapshot that has succeeded supersedes the principal's earlier ones,
  -- whose parts will never be read.
  IF TG_OP = 'TRUNCATE' THEN
    DELETE FROM @schema@.loads WHERE job_id IS NOT NULL;
  ELSIF TG_OP = 'DELETE' OR NEW.status IN ('SUCCEEDED', 'CANCELLED') THEN
    DELETE FROM @schema@.loads WHERE key_hash = OLD.key_hash AND job_id = OLD.id RETURNING is_snapshot INTO was_snapshot;
    IF was_snapshot AND NEW.status = 'SUCCEEDED' THEN
      WITH superseded AS (
        UPDATE @schema@.loads SET is_superseded = true, bytes = 0 WHERE owner = OLD.owner AND is_snapshot
          AND (SELECT (created_at, id) < (OLD.created_at, OLD.id) FROM @schema@.jobs WHERE id = job_id)
        RETURNING key_hash
      ) DELETE FROM @schema@.load_parts WHERE key_hash IN (SELECT key_hash FROM superseded);
    END IF;
  END IF;
  RETURN NULL;
END $etl$;

CREATE TRIGGER on_load_end AFTER UPDATE OF payload OR DELETE ON @schema@.jobs
FOR EACH ROW WHEN (OLD.is_load) EXECUTE FUNCTION @schema@.on_load_end();
CREATE TRIGGER on_truncate_loads AFTER TRUNCATE ON @schema@.jobs EXECUTE FUNCTION @schema@.on_load_end();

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
      -- The time of a load counts from its latest statement.
      AND (even_if_in_time OR time_limit.objid::bigint * interval '1 ms' < clock_timestamp() - CASE
        WHEN session.pid IN (SELECT pid FROM held WHERE objsubid = 2 AND classid = 1702128641) THEN session.query_start
        ELSE session.xact_start END)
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

INSERT INTO @schema@.migrations (version) VALUES (3);
