-- The schema as it stands after all migrations: first the tables and types, then the functions.
-- This file is for reading, and is never run. scripts/write-schema.js generates it, so do not edit it. To change the
-- schema, add a migration. The comments above tables, columns and functions come from COMMENT ON statements.

-- The migrations that have been applied.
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

-- One row for each job. A principal's RUNNING jobs and then its PENDING ones, oldest first, are its line.
-- A worker claims a line with pick_jobs, and runs it one group at a time. A group is the job or jobs of one transaction.
-- start_jobs makes the group RUNNING, which is committed before the target is called, so that a crash can be counted.
-- finish_jobs makes it SUCCEEDED together with the target's rows, and continue_claim may pick the next group for that commit to start.
CREATE TABLE etl_contract.jobs (
  id uuid NOT NULL,
  created_at timestamp with time zone NOT NULL DEFAULT now(),
  updated_at timestamp with time zone NOT NULL DEFAULT now(),
  -- When a PENDING job may run, when the lease of a RUNNING job ends, or when any other job finished.
  due_at timestamp with time zone NOT NULL DEFAULT now(),
  -- The time of the first transient failure, at which the retry budget starts.
  failing_since timestamp with time zone,
  -- The random id of the claim that runs the job. Only that claim can finish it.
  claim_token uuid,
  attempts integer NOT NULL DEFAULT 0,
  crashes integer NOT NULL DEFAULT 0,
  failures integer NOT NULL DEFAULT 0,
  record_count integer NOT NULL,
  -- Whether the job is small and has never started, so that it may join a group.
  groupable boolean NOT NULL,
  status text COLLATE "C" NOT NULL DEFAULT 'PENDING'::text,
  failure_code text,
  api text COLLATE "C" NOT NULL,
  -- A hash of the API's name and the principal. It identifies the line, and stays when the principal is erased.
  owner bytea NOT NULL,
  key_hash bytea NOT NULL,
  correlation_id text NOT NULL,
  principal text,
  context text,
  payload text,
  skips_invalid boolean NOT NULL DEFAULT false,
  -- The receipt and the rejected records. Until the job has run, it holds what was known at its submission.
  result text,
  -- Why the last attempt failed, as JSON.
  failure text,
  is_load boolean NOT NULL DEFAULT false,
  PRIMARY KEY (id)
) WITH (autovacuum_vacuum_scale_factor=0.01, autovacuum_vacuum_threshold=5000);
CREATE INDEX jobs_by_due ON etl_contract.jobs (api, status, due_at);
CREATE INDEX jobs_by_owner ON etl_contract.jobs (owner, status, created_at, id);
CREATE INDEX jobs_crashed ON etl_contract.jobs (api, due_at) WHERE ((status = 'PENDING'::text) AND (crashes > 0));
CREATE INDEX jobs_by_age ON etl_contract.jobs (api, status, created_at, id);
CREATE INDEX jobs_pending ON etl_contract.jobs (owner, due_at) WHERE ((status = 'PENDING'::text) AND (crashes = 0));
CREATE TRIGGER on_submit BEFORE INSERT ON etl_contract.jobs FOR EACH ROW WHEN (new.status = 'PENDING'::text) EXECUTE FUNCTION etl_contract.on_submit();
-- It does not fire for finish_jobs, which erases the payload, because continue_claim leaves that reminder when the claim ends.
CREATE TRIGGER on_status AFTER UPDATE OF status ON etl_contract.jobs FOR EACH ROW WHEN (new.status <> 'RUNNING'::text AND (new.status <> 'SUCCEEDED'::text OR new.payload IS NOT NULL)) EXECUTE FUNCTION etl_contract.on_status();
CREATE TRIGGER on_delete AFTER DELETE ON etl_contract.jobs REFERENCING OLD TABLE AS deleted FOR EACH STATEMENT EXECUTE FUNCTION etl_contract.on_delete();
CREATE TRIGGER on_truncate AFTER TRUNCATE ON etl_contract.jobs FOR EACH STATEMENT EXECUTE FUNCTION etl_contract.on_delete();
CREATE TRIGGER on_load_end AFTER DELETE OR UPDATE OF payload ON etl_contract.jobs FOR EACH ROW WHEN (old.is_load) EXECUTE FUNCTION etl_contract.on_load_end();
CREATE TRIGGER on_truncate_loads AFTER TRUNCATE ON etl_contract.jobs FOR EACH STATEMENT EXECUTE FUNCTION etl_contract.on_load_end();

-- Its only row names the one worker that may stop its other work to run the jobs that have crashed.
CREATE TABLE etl_contract.recovery_lease (
  is_only_row boolean NOT NULL DEFAULT true,
  holder uuid NOT NULL,
  ends_at timestamp with time zone NOT NULL,
  PRIMARY KEY (is_only_row)
);

-- A reminder says when a worker should look at a line. Workers go through the reminders that are due, oldest first. So lines
-- are served in rotation, and a claim reads neither a backlog nor the lines that wait out a backoff.
-- An extra reminder is harmless, but a missing one would strand its line. So triggers leave one with every change that may
-- let a job start, whoever makes it.
-- Like deleted_successes and recovery_lease, it is touched only under SECURITY DEFINER functions, and so needs no grants.
-- None of those functions may return a payload or a principal.
CREATE TABLE etl_contract.reminders (
  -- It is infinity if the line's next job is a load for which a worker had no room. Only claims with such room then read it.
  due_at timestamp with time zone NOT NULL,
  id uuid NOT NULL DEFAULT gen_random_uuid(),
  -- Whether the line was empty before. While such a reminder waits, every claim of the API ends after its current group.
  is_newcomer boolean NOT NULL DEFAULT false,
  owner bytea NOT NULL,
  api text COLLATE "C" NOT NULL,
  PRIMARY KEY (owner, id)
) WITH (autovacuum_vacuum_scale_factor=0.01, autovacuum_vacuum_threshold=1000, vacuum_truncate=false);
CREATE INDEX reminders_by_due ON etl_contract.reminders (api, due_at);
CREATE INDEX reminders_of_newcomers ON etl_contract.reminders (api, due_at DESC NULLS LAST) WHERE is_newcomer;

-- For each principal, when it submitted the newest of its jobs that have succeeded and since been deleted. Its older FAILED
-- jobs stay overtaken by that one. A prune removes the row once the principal has no older job that could still run.
CREATE TABLE etl_contract.deleted_successes (
  submitted_at timestamp with time zone NOT NULL,
  owner bytea NOT NULL,
  api text COLLATE "C" NOT NULL,
  PRIMARY KEY (owner)
);

-- One row for each load, from its first part until its job's payload is erased. A load that gets no job expires.
CREATE TABLE etl_contract.loads (
  last_part_at timestamp with time zone NOT NULL DEFAULT now(),
  -- The sum of the sizes of its parts' payloads.
  bytes bigint NOT NULL DEFAULT 0,
  job_id uuid,
  is_snapshot boolean NOT NULL DEFAULT false,
  -- Whether this is a snapshot, and a later one of its principal has succeeded.
  is_superseded boolean NOT NULL DEFAULT false,
  key_hash bytea NOT NULL,
  owner bytea NOT NULL,
  api text COLLATE "C" NOT NULL,
  PRIMARY KEY (key_hash)
);
CREATE INDEX loads_by_owner ON etl_contract.loads (owner);
CREATE INDEX loads_without_job ON etl_contract.loads (api, last_part_at) WHERE (job_id IS NULL);

-- The batches of loads. Their order is in the payload of the load's job.
CREATE TABLE etl_contract.load_parts (
  record_count integer NOT NULL,
  key_hash bytea NOT NULL,
  -- SHA-256 of the text that was sent, in hex.
  id text COLLATE "C" NOT NULL,
  payload text NOT NULL,
  -- Which values were dates or bigints, as JSON.
  notes text,
  PRIMARY KEY (key_hash, id),
  FOREIGN KEY (key_hash) REFERENCES etl_contract.loads(key_hash) ON DELETE CASCADE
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

-- Does the work of set_time_limit where the host has changed the settings. A stricter limit of the host stays.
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

-- Returns the id of the advisory lock with that name. It differs from schema to schema, so that stores do not block each other.
CREATE FUNCTION etl_contract.lock_id(name text)
RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT hashtextextended(name, E'etl_contract.keys'::regclass::oid::bigint)
$$;

-- Ends the store's transactions that are past their time limit, since no timeout fires for a client that froze within a
-- message. Given a name, it ends only the holder of that lock. It spares one that waits for a standby, which has committed.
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
END $$;

-- What this transaction has read may not have reached the standby yet. This writes WAL, so that its commit waits for that.
CREATE FUNCTION etl_contract.await_standby()
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF current_setting('synchronous_standby_names') <> '' THEN
    PERFORM pg_logical_emit_message(true, 'etl-contract', '');
  END IF;
END $$;

-- Stores a result with the key that this transaction has added.
-- Its plan is kept for the whole session, so it must use the index even if it is made while the table is small.
CREATE FUNCTION etl_contract.save_result(key_hash text, key_result text)
RETURNS text LANGUAGE plpgsql
SET enable_seqscan=off AS $$
BEGIN
  IF current_setting('transaction_read_only') = 'on' OR pg_client_encoding() <> 'UTF8' THEN
    RAISE 'etl-contract: the settings of the target will be undone first (nothing is wrong)' USING ERRCODE = 'ET003';
  END IF;
  UPDATE etl_contract.keys SET result = key_result WHERE hash = decode(key_hash, 'hex');
  RETURN NULL;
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

-- Raises the error of guard_work.
CREATE FUNCTION etl_contract.refuse_commit()
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RAISE 'etl-contract: a target may not commit; the store does, with the key' USING ERRCODE = 'ET020';
END $$;

-- Makes any COMMIT that a target sends fail, until the store has closed the cursor etl_guard.
CREATE FUNCTION etl_contract.guard_work(remaining_ms integer)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  -- A COMMIT first reads every cursor WITH HOLD to its end, so it fails for as long as this one is open.
  EXECUTE $sql$DECLARE etl_guard NO SCROLL CURSOR WITH HOLD FOR SELECT etl_contract.refuse_commit()$sql$;
  RETURN etl_contract.delay_hang_up(remaining_ms);
END $$;

-- Runs a query about a table for ask_when_planned. It is volatile, so it sees the latest change.
CREATE FUNCTION etl_contract.ask_about(relation regclass, query text)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  answer text;
BEGIN
  EXECUTE query INTO answer USING relation;
  RETURN answer;
END $$;

-- Answers a question whose answer changes only with the table's definition. PostgreSQL calls an immutable function when it
-- makes a plan, and makes a new plan when the table changes, so the statements of tableTarget get the answer for free.
CREATE FUNCTION etl_contract.ask_when_planned(relation regclass, query text)
RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN etl_contract.ask_about(relation, query);
END $$;

-- Returns the id of the advisory lock under which a line's jobs are started in order, or requeued.
CREATE FUNCTION etl_contract.line_lock(line bytea)
RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT etl_contract.lock_id('line ' || encode(line, 'hex'))
$$;

-- Takes or renews recovery_lease. Returns false while another worker has it.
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

-- Fails a transaction that was sent without BEGIN, where the default level is not READ COMMITTED. The store sends it again.
CREATE FUNCTION etl_contract.refuse_isolation()
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RAISE 'etl-contract: the store will name its isolation level from now on (nothing is wrong)' USING ERRCODE = 'ET004';
END $$;

-- Bounds the open transaction on the server's side, and makes its commit durable. Every write starts with it.
-- A shared advisory lock shows the limit to other sessions, so that evict can end a session that has passed it.
-- It fails unless the transaction is READ COMMITTED.
CREATE FUNCTION etl_contract.set_time_limit(timeout_ms text)
RETURNS text LANGUAGE sql AS $$
  -- This is one expression, so that the planner can put it in the place of the call. It does all the work in the usual case,
  -- where the host has left these settings at PostgreSQL's defaults. The limit comes as text, which saves it three casts.
  SELECT CASE
    WHEN current_setting('transaction_isolation') <> 'read committed' THEN etl_contract.refuse_isolation()
    WHEN concat(
        current_setting('statement_timeout'), current_setting('lock_timeout'),
        current_setting('idle_in_transaction_session_timeout'), current_setting('synchronous_commit')
      ) = '000on' AND timeout_ms <> '0' AND etl_contract.can_watch_clients()
    THEN concat(
      set_config('statement_timeout', timeout_ms, true),
      set_config('lock_timeout', timeout_ms, true),
      set_config('idle_in_transaction_session_timeout', timeout_ms, true),
      set_config('client_connection_check_interval', '500', true),
      pg_try_advisory_xact_lock_shared(1702128640, timeout_ms::integer))
    ELSE etl_contract.tighten_time_limits(timeout_ms::integer) END
$$;

-- Calls set_time_limit from a plan that the session keeps, which is quicker for a statement that is not prepared.
CREATE FUNCTION etl_contract.limit_time(timeout_ms text)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RETURN etl_contract.set_time_limit(timeout_ms);
END $$;

-- Gives false if another transaction has the key. An INSERT of that key would wait for the transaction to end.
-- With timeout_ms it first sets the time limit, which saves a statement.
CREATE FUNCTION etl_contract.lock_key(timeout_ms text, key_hash text)
RETURNS boolean LANGUAGE sql AS $$
  SELECT (timeout_ms IS NULL OR etl_contract.set_time_limit(timeout_ms) IS NOT NULL)
    AND pg_try_advisory_xact_lock(etl_contract.lock_id(key_hash))
$$;

-- Calls lock_key and inserts the key. It gives false, without waiting, if the key is committed or in progress.
CREATE FUNCTION etl_contract.add_key(timeout_ms text, key_hash text, key_digest text, key_api text, key_mark text, key_response text, key_names_job boolean, key_result text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  IF etl_contract.lock_key(timeout_ms, key_hash) THEN
    INSERT INTO etl_contract.keys (hash, digest, api, mark, response, names_job, result)
    VALUES (decode(key_hash, 'hex'), decode(key_digest, 'hex'), key_api, key_mark, key_response, key_names_job, key_result)
    ON CONFLICT DO NOTHING;
    RETURN FOUND;
  END IF;
  RETURN false;
END $$;

-- Whether the key is committed. It is volatile, so it also sees a key whose lock its statement has only just got.
CREATE FUNCTION etl_contract.has_key(key_hash text)
RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan=off AS $$
BEGIN
  PERFORM FROM etl_contract.keys WHERE hash = decode(key_hash, 'hex');
  RETURN FOUND;
END $$;

-- Fails, so that PostgreSQL skips the write that was sent in the same round trip as a key that is taken.
CREATE FUNCTION etl_contract.refuse_taken_key()
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  RAISE 'etl-contract: this idempotency key is taken (a client has retried; nothing is wrong)' USING ERRCODE = 'ET001';
END $$;

-- Is called for a key in progress. It fails if the INSERT after it would have to wait for the ledger, and else gives false.
CREATE FUNCTION etl_contract.refuse_to_wait_for_ledger()
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  LOCK TABLE etl_contract.keys IN ROW EXCLUSIVE MODE NOWAIT;
  RETURN false;
EXCEPTION WHEN lock_not_available THEN
  RETURN etl_contract.refuse_taken_key();
END $$;

-- Lets the store's ROLLBACK at the deadline come before the server hangs up, which not every ORM survives.
CREATE FUNCTION etl_contract.delay_hang_up(remaining_ms integer)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RETURN CASE WHEN current_setting('idle_in_transaction_session_timeout')::interval >= remaining_ms * interval '1 ms'
    THEN set_config('idle_in_transaction_session_timeout', (remaining_ms + 1000)::text, true) END;
END $$;

CREATE FUNCTION etl_contract.first_in_line(line bytea)
RETURNS SETOF etl_contract.jobs LANGUAGE sql STABLE AS $$
  -- Returns the line's RUNNING job, or else its oldest PENDING one.
  (SELECT * FROM etl_contract.jobs WHERE owner = line AND status = 'RUNNING' ORDER BY created_at, id LIMIT 1)
  UNION ALL
  (SELECT * FROM etl_contract.jobs WHERE owner = line AND status = 'PENDING' ORDER BY created_at, id LIMIT 1)
  LIMIT 1
$$;

CREATE FUNCTION etl_contract.reminder_lock(line bytea)
RETURNS bigint LANGUAGE sql STABLE AS $$
  -- Returns the id of an advisory lock. A transaction holds it shared while it relies on a reminder that is already there.
  -- Whoever wants to leave a line without a reminder must first get it exclusively. One transaction may touch many lines,
  -- so all lines share 256 of these locks.
  SELECT etl_contract.lock_id('reminder ' || encode(substr(line, 1, 1), 'hex'))
$$;

CREATE FUNCTION etl_contract.ensure_reminder(job_api text, line bytea, is_new_line boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  -- Adds a reminder unless one is due already, so that a backlog does not have a reminder for each of its jobs.
  IF pg_try_advisory_xact_lock_shared(etl_contract.reminder_lock(line)) THEN
    PERFORM FROM etl_contract.reminders WHERE owner = line AND (due_at <= clock_timestamp()) IS TRUE LIMIT 1;
    IF FOUND THEN RETURN; END IF;
  END IF;
  INSERT INTO etl_contract.reminders (api, owner, due_at, is_newcomer) VALUES (job_api, line, clock_timestamp(), is_new_line);
END $$;

CREATE FUNCTION etl_contract.remove_reminders(line bytea)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  -- Removes the line's reminders, except those that another transaction is removing. Returns whether it removed any.
  DELETE FROM etl_contract.reminders
  WHERE ctid = ANY (ARRAY(SELECT ctid FROM etl_contract.reminders WHERE owner = line FOR UPDATE SKIP LOCKED));
  RETURN FOUND;
END $$;

CREATE FUNCTION etl_contract.send_to_back(job_api text, line bytea)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  -- Runs when a claim ends, and puts its line behind all the lines that have waited meanwhile.
  PERFORM etl_contract.remove_reminders(line);
  INSERT INTO etl_contract.reminders (api, owner, due_at) VALUES (job_api, line, clock_timestamp());
END $$;

-- Puts a new job last in its line, and leaves a reminder for the workers.
CREATE FUNCTION etl_contract.on_submit()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET enable_sort=off AS $$
DECLARE
  last_at timestamptz;
BEGIN
  SELECT max(newest.created_at) INTO last_at FROM unnest('{PENDING,RUNNING}'::text[]) active, LATERAL (
    SELECT created_at FROM etl_contract.jobs WHERE owner = NEW.owner AND status = active ORDER BY created_at DESC LIMIT 1
  ) newest;
  -- A new job must come last in its line, even if the clock is coarse or has been set back. A job that is inserted with
  -- a time of its own, as from a backup, keeps that time.
  IF NEW.created_at = now() THEN NEW.created_at := greatest(now(), last_at + interval '1 microsecond'); END IF;
  PERFORM etl_contract.ensure_reminder(NEW.api, NEW.owner, last_at IS NULL);
  RETURN NEW;
END $$;

CREATE FUNCTION etl_contract.on_status()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan AS $$
BEGIN
  IF OLD.status = 'RUNNING' THEN
    PERFORM etl_contract.send_to_back(NEW.api, NEW.owner);
  ELSIF NEW.status = 'PENDING' THEN
    PERFORM etl_contract.ensure_reminder(NEW.api, NEW.owner, false);
  ELSE
    -- A job that was waiting has left its line. A claim may just have picked that job and removed the line's reminders.
    -- That claim will now start nothing, so a new reminder is always needed.
    INSERT INTO etl_contract.reminders (api, owner, due_at) VALUES (NEW.api, NEW.owner, clock_timestamp());
  END IF;
  RETURN NULL;
END $$;

CREATE FUNCTION etl_contract.on_delete()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan AS $$
BEGIN
  -- Runs for a prune, and for a DELETE or TRUNCATE by hand. A job's key goes with the job.
  IF TG_OP = 'TRUNCATE' THEN
    DELETE FROM etl_contract.keys WHERE names_job;
    RETURN NULL;
  END IF;
  DELETE FROM etl_contract.keys WHERE hash = ANY (ARRAY(SELECT key_hash FROM deleted));

  INSERT INTO etl_contract.deleted_successes AS known (api, owner, submitted_at)
  SELECT api, owner, max(created_at) FROM deleted WHERE status = 'SUCCEEDED' GROUP BY api, owner ORDER BY owner
  ON CONFLICT (owner) DO UPDATE SET submitted_at = greatest(known.submitted_at, excluded.submitted_at);

  -- A deleted job may have held up the others in its line.
  INSERT INTO etl_contract.reminders (api, owner, due_at)
  SELECT api, owner, clock_timestamp() FROM deleted WHERE status IN ('PENDING', 'RUNNING') GROUP BY api, owner;
  RETURN NULL;
END $$;

CREATE FUNCTION etl_contract.next_group(line bytea, in_order boolean, from_time timestamp with time zone, until_time timestamp with time zone, max_jobs integer, max_records integer)
RETURNS uuid[] LANGUAGE plpgsql AS $$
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
    FROM etl_contract.jobs WHERE owner = line AND status = 'PENDING' AND created_at >= from_time ORDER BY created_at, id;
  ELSE
    OPEN waiting FOR
    SELECT id, groupable, context, record_count, true AS may_start
    FROM etl_contract.jobs WHERE owner = line AND status = 'PENDING' AND crashes = 0 AND due_at BETWEEN from_time AND now()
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
END $$;

CREATE FUNCTION etl_contract.next_due_time(line bytea, in_order boolean)
RETURNS timestamp with time zone LANGUAGE plpgsql AS $$
BEGIN
  -- Returns when to look again at a line in which no job could start, or null if it needs no reminder. It needs none if
  -- it is empty or waits for a job that has crashed, which poll_queue finds without a reminder.
  IF NOT pg_try_advisory_xact_lock(etl_contract.reminder_lock(line)) THEN
    -- A job that is not committed yet may rely on the reminder that the caller has removed.
    RETURN clock_timestamp();
  ELSIF in_order THEN
    RETURN (SELECT due_at FROM etl_contract.first_in_line(line) WHERE crashes = 0);
  END IF;
  RETURN (SELECT due_at FROM etl_contract.jobs WHERE owner = line AND status = 'PENDING' AND crashes = 0 ORDER BY due_at LIMIT 1);
END $$;

CREATE FUNCTION etl_contract.pick_jobs(job_api text, except_lines text[], in_order boolean, except_loads boolean, bookmark timestamp with time zone, max_jobs integer, max_records integer)
RETURNS uuid[] LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET enable_sort=off AS $$
-- Begins a claim: returns the next group of the line that has waited longest, or null if no job may start.
-- To bound its locks and its time, it stops after 50 lines in which no job could start. It then returns an empty array,
-- which asks the worker to try again.
DECLARE
  -- Lines that wait for a worker with room for a load come first. The reminders before the bookmark from poll_queue come
  -- last, because nearly all of them have been removed.
  due_reminders CURSOR FOR
    (SELECT owner AS line FROM etl_contract.reminders WHERE api = job_api AND due_at >= 'infinity' AND NOT except_loads
    ORDER BY due_at)
    UNION ALL
    (SELECT owner FROM etl_contract.reminders WHERE api = job_api AND due_at BETWEEN bookmark AND now() ORDER BY due_at)
    UNION ALL
    (SELECT owner FROM etl_contract.reminders WHERE api = job_api AND due_at < least(bookmark, now()) ORDER BY due_at);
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
    CONTINUE WHEN in_order AND NOT pg_try_advisory_xact_lock(etl_contract.line_lock(due.line));

    -- Remove the reminders before reading the line, so that any change that we do not see leaves a new one. The
    -- transaction that removes them must also leave the next one.
    had_reminder := etl_contract.remove_reminders(due.line);
    is_running := in_order AND (
      SELECT true FROM etl_contract.jobs WHERE owner = due.line AND status = 'RUNNING' ORDER BY created_at LIMIT 1) IS NOT NULL;
    IF NOT is_running THEN
      ids := etl_contract.next_group(due.line, in_order, '-infinity', 'infinity', max_jobs, max_records);
    END IF;
    IF except_loads THEN
      SELECT is_load INTO awaits_room FROM etl_contract.jobs WHERE id = ids[1];
      IF awaits_room THEN ids := NULL; END IF;
    END IF;

    next_at := CASE
      WHEN NOT had_reminder THEN NULL
      WHEN awaits_room THEN 'infinity'
      -- The end of the claim that has the line will leave a reminder.
      WHEN in_order AND (is_running OR ids IS NOT NULL) THEN NULL
      -- Without order, another worker may start the line's next job at once.
      WHEN ids IS NOT NULL THEN clock_timestamp()
      ELSE etl_contract.next_due_time(due.line, in_order) END;
    IF next_at IS NOT NULL THEN
      INSERT INTO etl_contract.reminders (api, owner, due_at) VALUES (job_api, due.line, next_at);
    END IF;
    IF ids IS NOT NULL THEN RETURN ids; END IF;

    CONTINUE WHEN NOT had_reminder;
    -- If all these lines are due again at once, another try would only find the same ones.
    has_made_progress := has_made_progress OR next_at IS NULL OR next_at > clock_timestamp();
    idle_lines := idle_lines + 1;
    IF idle_lines = 50 THEN RETURN CASE WHEN has_made_progress THEN '{}'::uuid[] END; END IF;
  END LOOP;
  RETURN NULL;
END $$;

CREATE FUNCTION etl_contract.pick_named_job(job_api text, except_lines text[], in_order boolean, job_id uuid, is_alone boolean)
RETURNS uuid[] LANGUAGE plpgsql
SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET enable_sort=off AS $$
-- Begins a claim on one job, even if its backoff has not passed. Returns null if the job may not start.
DECLARE
  line bytea;
BEGIN
  PERFORM set_config('synchronous_commit', 'off', true);
  SELECT owner INTO line FROM etl_contract.jobs
  WHERE id = job_id AND (api = job_api AND status = 'PENDING' AND (is_alone OR crashes = 0)) IS TRUE;
  IF NOT FOUND OR encode(line, 'hex') = ANY (except_lines) THEN RETURN NULL; END IF;
  IF in_order THEN
    IF NOT pg_try_advisory_xact_lock(etl_contract.line_lock(line)) THEN RETURN NULL; END IF;
    IF job_id <> (SELECT id FROM etl_contract.first_in_line(line)) THEN RETURN NULL; END IF;
  END IF;
  RETURN ARRAY[job_id];
END $$;

CREATE FUNCTION etl_contract.start_jobs(token uuid, ids uuid[], looks_ahead boolean)
RETURNS TABLE(facts text, small_payload text) LANGUAGE plpgsql
SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET enable_sort=off AS $$
-- Makes the jobs RUNNING with a lease of 5 seconds, and returns them. The ids come from pick_jobs, pick_named_job or
-- continue_claim. If there are none or all were cancelled meanwhile, it returns a row of nulls, which means "try again".
-- With looks_ahead, the facts of the last job end with the time if another job waits behind it.
-- A payload over 64 KiB is left out and read after the commit, so that if it kills the worker, the crash is counted.
BEGIN
  RETURN QUERY
  UPDATE etl_contract.jobs job SET status = 'RUNNING', claim_token = token, attempts = attempts + 1, groupable = false,
    updated_at = clock_timestamp(), due_at = clock_timestamp() + interval '5 s'
  WHERE id = ANY (ids) AND (status = 'PENDING') IS TRUE
  RETURNING json_build_array(
      id, attempts, record_count, correlation_id, principal, context, skips_invalid, result, failures,
      1000 * date_part('epoch', now() - failing_since), array_position(ids, id), encode(owner, 'hex'), created_at,
      CASE WHEN looks_ahead AND id = ids[cardinality(ids)] THEN (
        SELECT now() FROM etl_contract.jobs
        WHERE owner = job.owner AND status = 'PENDING' AND created_at >= job.created_at AND id <> job.id
        ORDER BY created_at LIMIT 1) END)::text,
    CASE WHEN octet_length(payload) <= 65536 THEN payload END;
  IF NOT FOUND THEN RETURN NEXT; END IF;
END $$;

CREATE FUNCTION etl_contract.finish_jobs(token uuid, ids uuid[], results jsonb)
RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan=off SET enable_bitmapscan=off SET plan_cache_mode=force_generic_plan AS $$
-- Makes the jobs SUCCEEDED in the transaction that has written their rows. The caller must then call continue_claim.
DECLARE
  finished integer;
BEGIN
  IF current_setting('transaction_read_only') = 'on' OR pg_client_encoding() <> 'UTF8' THEN
    RAISE 'etl-contract: the settings of the target will be undone first (nothing is wrong)' USING ERRCODE = 'ET003';
  END IF;
  UPDATE etl_contract.jobs
  SET status = 'SUCCEEDED', claim_token = NULL, principal = NULL, context = NULL, payload = NULL, failure = NULL,
    result = results ->> (array_position(ids, id) - 1), updated_at = clock_timestamp(), due_at = clock_timestamp()
  WHERE id = ANY (ids) AND claim_token = token;
  GET DIAGNOSTICS finished = ROW_COUNT;
  -- The COMMIT comes in the same round trip, so only an error can keep it from running.
  IF finished < cardinality(ids) THEN
    RAISE 'etl-contract: this job was cancelled or taken over, so its rows are rolled back' USING ERRCODE = 'ET002';
  END IF;
  RETURN true;
END $$;

CREATE FUNCTION etl_contract.continue_claim(job_api text, line bytea, last_created_at timestamp with time zone, claim_start timestamp with time zone, in_order boolean, bookmark timestamp with time zone, max_jobs integer, max_records integer)
RETURNS uuid[] LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET enable_sort=off AS $$
-- Returns the claim's next group, or ends the claim and returns null. A null claim_start means that the worker wants no
-- more jobs. A claim also ends as soon as a newcomer waits.
DECLARE
  ids uuid[];
BEGIN
  IF claim_start IS NOT NULL THEN
    -- Only the index reminders_of_newcomers has this order, so no other can be chosen.
    PERFORM FROM etl_contract.reminders WHERE api = job_api AND is_newcomer AND due_at >= bookmark
    ORDER BY due_at DESC NULLS LAST LIMIT 1;
    IF NOT FOUND AND (NOT in_order OR pg_try_advisory_xact_lock(etl_contract.line_lock(line))) THEN
      -- Reading on from the last job avoids the dead index entries of all the jobs before it. But it also misses a job
      -- that has entered the line further up during this claim, by a requeue or a slow commit. A job that was submitted
      -- after that one must wait for it, so a claim only goes on to jobs that are older than the claim.
      ids := etl_contract.next_group(line, in_order, last_created_at, claim_start, max_jobs, max_records);
    END IF;
  END IF;
  IF ids IS NULL THEN PERFORM etl_contract.send_to_back(job_api, line); END IF;
  RETURN ids;
END $$;

CREATE FUNCTION etl_contract.poll_queue(job_api text, in_order boolean, OUT due boolean, OUT bookmark timestamp with time zone, OUT crashed_id uuid, OUT lease_ending boolean)
RETURNS record LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET enable_sort=off SET lock_timeout=5s AS $$
-- Tells a worker, without writing anything, whether to try a claim, which job that has crashed may start, and whether
-- recover_jobs has something to do.
-- While a long transaction holds back vacuum, removed reminders stay in the indexes, and each claim would read them all.
-- So claims start at the bookmark, which is the time of the oldest reminder. It is at least a second old, so that it also
-- comes before the reminders that are about to be committed.
BEGIN
  SELECT due_at INTO bookmark FROM etl_contract.reminders WHERE api = job_api AND due_at <= now() ORDER BY due_at LIMIT 1;
  due := FOUND OR (
    SELECT true FROM etl_contract.reminders WHERE api = job_api AND due_at >= 'infinity' ORDER BY due_at LIMIT 1) IS NOT NULL;
  bookmark := least(bookmark, now() - interval '1 s');
  SELECT id INTO crashed_id FROM etl_contract.jobs job
  WHERE api = job_api AND status = 'PENDING' AND crashes > 0 AND due_at <= now()
    AND (NOT in_order OR id = (SELECT head.id FROM etl_contract.first_in_line(job.owner) head))
  ORDER BY due_at LIMIT 1;
  lease_ending := EXISTS (
    SELECT FROM etl_contract.jobs WHERE api = job_api AND status = 'RUNNING' AND due_at <= now() + interval '2.5 s');
END $$;

CREATE FUNCTION etl_contract.recover_jobs(job_api text, max_crashes integer, exhausted_code text)
RETURNS SETOF etl_contract.jobs LANGUAGE plpgsql
SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan AS $$
-- Takes jobs back from dead workers, counts their crashes, and returns them.
-- While a job runs, its transaction holds an advisory lock on the claim's token, which vanishes with the connection. As
-- long as that lock is held, this function renews the job's lease. The lease covers the moments between a live worker's
-- transactions, as when it records a failure. A job with neither lock nor lease has lost its worker.
DECLARE
  job record;
BEGIN
  -- A frozen session may have locked a job's row, which the loop would skip, so end such sessions first.
  PERFORM etl_contract.evict(NULL, false);
  FOR job IN
    SELECT id, claim_token, due_at FROM etl_contract.jobs
    WHERE api = job_api AND status = 'RUNNING' AND due_at <= now() + interval '2.5 s' FOR UPDATE SKIP LOCKED
  LOOP
    IF NOT pg_try_advisory_xact_lock_shared(etl_contract.lock_id(job.claim_token::text)) THEN
      UPDATE etl_contract.jobs SET due_at = clock_timestamp() + interval '5 s' WHERE id = job.id;
    ELSIF job.due_at <= now() THEN
      RETURN QUERY
      UPDATE etl_contract.jobs SET crashes = crashes + 1, claim_token = NULL, updated_at = clock_timestamp(),
        status = CASE WHEN crashes + 1 < max_crashes THEN 'PENDING' ELSE 'FAILED' END,
        due_at = CASE WHEN crashes + 1 < max_crashes THEN created_at ELSE clock_timestamp() END,
        failure_code = CASE WHEN crashes + 1 >= max_crashes THEN exhausted_code END
      WHERE id = job.id RETURNING *;
    END IF;
  END LOOP;
END $$;

CREATE FUNCTION etl_contract.overtaken_until(line bytea)
RETURNS timestamp with time zone LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET enable_sort=off AS $$
BEGIN
  -- A FAILED job of this line is overtaken if it was submitted at or before the time that this function returns.
  RETURN greatest(
    (SELECT created_at FROM etl_contract.jobs WHERE owner = line AND status = 'SUCCEEDED' ORDER BY created_at DESC LIMIT 1),
    (SELECT created_at FROM etl_contract.jobs WHERE owner = line AND status = 'RUNNING' ORDER BY created_at DESC LIMIT 1),
    (SELECT submitted_at FROM etl_contract.deleted_successes WHERE owner = line));
END $$;

CREATE FUNCTION etl_contract.requeue_jobs(ids uuid[], even_if_overtaken boolean)
RETURNS uuid[] LANGUAGE plpgsql
SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan AS $$
-- Makes those of the jobs PENDING that are FAILED and may run again, and returns their ids.
DECLARE
  requeued uuid[];
BEGIN
  -- A job starts only under its line's lock. So a later job has either started, which the next statement sees, or it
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

CREATE FUNCTION etl_contract.tidy_lines(job_api text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan AS $$
-- Runs after a prune, and removes the rows of deleted_successes and reminders that no job needs any more.
DECLARE
  line bytea;
BEGIN
  DELETE FROM etl_contract.deleted_successes known WHERE api = job_api AND (
    SELECT true FROM etl_contract.jobs
    WHERE owner = known.owner AND status IN ('PENDING', 'RUNNING', 'FAILED') AND created_at <= known.submitted_at LIMIT 1
  ) IS NULL;

  FOR line IN SELECT DISTINCT owner FROM etl_contract.reminders WHERE api = job_api LOOP
    CONTINUE WHEN NOT pg_try_advisory_xact_lock(etl_contract.reminder_lock(line));
    -- One statement reads the line and its reminders, so it cannot remove the reminder of a job that it has not seen.
    DELETE FROM etl_contract.reminders
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM etl_contract.reminders WHERE owner = line FOR UPDATE SKIP LOCKED))
      AND NOT EXISTS (SELECT FROM etl_contract.first_in_line(line));
  END LOOP;
END $$;

CREATE FUNCTION etl_contract.jobs_with_status(wanted text)
RETURNS SETOF etl_contract.jobs LANGUAGE sql STABLE AS $$
  -- Returns the jobs with that status, or all jobs for null. The indexes are in order of time only within each status. So
  -- each status has a scan of its own, which PostgreSQL merges while it reads little more than the page that is asked for.
  (SELECT * FROM etl_contract.jobs WHERE status = 'PENDING' AND coalesce(wanted = 'PENDING', true) ORDER BY created_at DESC, id DESC)
  UNION ALL
  (SELECT * FROM etl_contract.jobs WHERE status = 'RUNNING' AND coalesce(wanted = 'RUNNING', true) ORDER BY created_at DESC, id DESC)
  UNION ALL
  (SELECT * FROM etl_contract.jobs WHERE status = 'SUCCEEDED' AND coalesce(wanted = 'SUCCEEDED', true) ORDER BY created_at DESC, id DESC)
  UNION ALL
  (SELECT * FROM etl_contract.jobs WHERE status = 'FAILED' AND coalesce(wanted = 'FAILED', true) ORDER BY created_at DESC, id DESC)
  UNION ALL
  (SELECT * FROM etl_contract.jobs WHERE status = 'CANCELLED' AND coalesce(wanted = 'CANCELLED', true) ORDER BY created_at DESC, id DESC)
$$;

CREATE FUNCTION etl_contract.list_jobs(line bytea, job_api text, only_status text, before_time timestamp with time zone, before_id uuid, page_size integer)
RETURNS SETOF etl_contract.listed_job LANGUAGE plpgsql STABLE
SET enable_seqscan=off SET enable_bitmapscan=off SET jit=off SET plan_cache_mode=force_generic_plan SET enable_sort=off AS $$
BEGIN
  -- Returns a page of one principal's jobs, newest first. If line is null, it returns a page of all the API's jobs.
  IF line IS NOT NULL THEN
    RETURN QUERY SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code,
      correlation_id, principal, failure
    FROM etl_contract.jobs_with_status(only_status) WHERE owner = line AND (created_at, id) < (before_time, before_id)
    ORDER BY created_at DESC, id DESC LIMIT page_size;
  ELSE
    RETURN QUERY SELECT id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code,
      correlation_id, principal, failure
    FROM etl_contract.jobs_with_status(only_status) WHERE api = job_api AND (created_at, id) < (before_time, before_id)
    ORDER BY created_at DESC, id DESC LIMIT page_size;
  END IF;
END $$;

CREATE FUNCTION etl_contract.lock_uploads(line bytea, expired_until timestamp with time zone)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  -- Waits until no other transaction adds to the principal's loads, and then removes those that have expired.
  PERFORM pg_advisory_xact_lock(etl_contract.lock_id('uploads ' || encode(line, 'hex')));
  DELETE FROM etl_contract.loads WHERE owner = line AND job_id IS NULL AND last_part_at <= expired_until;
END $$;

CREATE FUNCTION etl_contract.add_part(load_api text, line bytea, load_key bytea, part_id text, part_payload text, part_record_count integer, part_notes text, max_bytes bigint, expired_until timestamp with time zone)
RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan=off SET jit=off AS $$
-- Stores a part, unless it is there already or the key has its job. Returns false if the principal has no room for it.
DECLARE
  held bigint;
BEGIN
  PERFORM etl_contract.lock_uploads(line, expired_until);
  IF EXISTS (SELECT FROM etl_contract.keys WHERE hash = load_key) THEN RETURN true; END IF;
  -- A part that is sent again only puts off the expiry of its load.
  UPDATE etl_contract.loads SET last_part_at = now()
  WHERE key_hash = load_key AND EXISTS (SELECT FROM etl_contract.load_parts WHERE key_hash = load_key AND id = part_id);
  IF FOUND THEN RETURN true; END IF;

  SELECT coalesce(sum(bytes), 0) INTO held FROM etl_contract.loads
  WHERE owner = line AND (job_id IS NULL OR (SELECT status FROM etl_contract.jobs WHERE id = job_id) <> 'FAILED');
  IF held + octet_length(part_payload) > max_bytes THEN RETURN false; END IF;

  INSERT INTO etl_contract.loads AS known (key_hash, api, owner, bytes) VALUES (load_key, load_api, line, octet_length(part_payload))
  ON CONFLICT (key_hash) DO UPDATE SET bytes = known.bytes + excluded.bytes, last_part_at = now();
  INSERT INTO etl_contract.load_parts (key_hash, id, payload, record_count, notes)
  VALUES (load_key, part_id, part_payload, part_record_count, part_notes);
  RETURN true;
END $$;

CREATE FUNCTION etl_contract.attach_parts(new_job uuid, part_ids text[], as_snapshot boolean, expired_until timestamp with time zone)
RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan=off SET jit=off AS $$
-- Makes a load of the job that this transaction has inserted. Returns false if a part is missing, and the caller must
-- then roll back.
DECLARE
  job record;
  listed record;
BEGIN
  SELECT api, owner, key_hash INTO job FROM etl_contract.jobs WHERE id = new_job;
  PERFORM etl_contract.lock_uploads(job.owner, expired_until);
  INSERT INTO etl_contract.loads (key_hash, api, owner, job_id, is_snapshot) VALUES (job.key_hash, job.api, job.owner, new_job, as_snapshot)
  ON CONFLICT (key_hash) DO UPDATE SET job_id = new_job, is_snapshot = as_snapshot;

  SELECT count(records) AS parts, coalesce(sum(records), 0) AS records INTO listed FROM (
    SELECT (SELECT record_count FROM etl_contract.load_parts WHERE key_hash = job.key_hash AND id = part_id) AS records
    FROM unnest(part_ids) part_id) parts;
  IF listed.parts < cardinality(part_ids) THEN RETURN false; END IF;

  WITH unlisted AS (
    DELETE FROM etl_contract.load_parts WHERE key_hash = job.key_hash AND id NOT IN (SELECT unnest(part_ids))
    RETURNING octet_length(payload) AS size
  ) UPDATE etl_contract.loads SET bytes = bytes - (SELECT coalesce(sum(size), 0) FROM unlisted) WHERE key_hash = job.key_hash;
  UPDATE etl_contract.jobs SET is_load = true, groupable = false, record_count = listed.records WHERE id = new_job;
  RETURN true;
END $$;

CREATE FUNCTION etl_contract.is_running(job_id uuid, token uuid)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET jit=off AS $$
BEGIN
  -- Tells whether a claim still has the job. It is volatile, so even within a cursor it sees the latest change.
  RETURN EXISTS (SELECT FROM etl_contract.jobs WHERE id = job_id AND claim_token = token);
END $$;

CREATE FUNCTION etl_contract.open_load(load_job uuid, part_ids text[])
RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan=off SET jit=off AS $$
-- Opens the cursor etl_parts, which has a row for each of the parts. For a snapshot that is superseded, it returns false.
DECLARE
  job record;
  parts refcursor := 'etl_parts';
BEGIN
  -- This lock tells evict that the transaction may last for as long as it goes on sending statements.
  PERFORM pg_advisory_xact_lock_shared(1702128641, 0);
  SELECT owner, key_hash, claim_token INTO job FROM etl_contract.jobs WHERE id = load_job;
  -- A principal's snapshots run one at a time, even where its jobs have no order.
  PERFORM pg_advisory_xact_lock(etl_contract.lock_id('snapshot ' || encode(job.owner, 'hex')))
  FROM etl_contract.loads WHERE key_hash = job.key_hash AND is_snapshot;
  IF (SELECT is_superseded FROM etl_contract.loads WHERE key_hash = job.key_hash) THEN RETURN false; END IF;

  -- These are subqueries because, for a join, a SCROLL cursor would keep a copy of every part that it has fetched.
  OPEN parts SCROLL FOR
  SELECT etl_contract.is_running(load_job, job.claim_token)::text AS is_running,
    (SELECT payload FROM etl_contract.load_parts WHERE key_hash = job.key_hash AND id = part_id),
    (SELECT record_count::text FROM etl_contract.load_parts WHERE key_hash = job.key_hash AND id = part_id),
    (SELECT notes FROM etl_contract.load_parts WHERE key_hash = job.key_hash AND id = part_id)
  FROM unnest(part_ids) part_id;
  RETURN true;
END $$;

CREATE FUNCTION etl_contract.on_load_end()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path=pg_catalog, pg_temp SET enable_seqscan=off SET jit=off AS $$
DECLARE
  was_snapshot boolean;
BEGIN
  -- Erases a load together with its job's payload. A snapshot that has succeeded supersedes the principal's earlier ones,
  -- whose parts will never be read.
  IF TG_OP = 'TRUNCATE' THEN
    DELETE FROM etl_contract.loads WHERE job_id IS NOT NULL;
  ELSIF TG_OP = 'DELETE' OR NEW.status IN ('SUCCEEDED', 'CANCELLED') THEN
    DELETE FROM etl_contract.loads WHERE key_hash = OLD.key_hash AND job_id = OLD.id RETURNING is_snapshot INTO was_snapshot;
    IF was_snapshot AND NEW.status = 'SUCCEEDED' THEN
      WITH superseded AS (
        UPDATE etl_contract.loads SET is_superseded = true, bytes = 0 WHERE owner = OLD.owner AND is_snapshot
          AND (SELECT (created_at, id) < (OLD.created_at, OLD.id) FROM etl_contract.jobs WHERE id = job_id)
        RETURNING key_hash
      ) DELETE FROM etl_contract.load_parts WHERE key_hash IN (SELECT key_hash FROM superseded);
    END IF;
  END IF;
  RETURN NULL;
END $$;
