/** The first half of the advisory lock that shows a holder's time limit: "etl" and a zero byte. */
const TIME_LIMIT_LOCK = 0x65746c00;

const tighten = (setting: string): string => `
  IF current_setting('${setting}') = '0' OR current_setting('${setting}')::interval > timeout_ms * interval '1 ms' THEN
    ignored := set_config('${setting}', ms, true);
  END IF;`;

export const locksV2 = (s: string): string => `
-- Bounds the open transaction on the server's side. A stricter limit of the host's stays.
-- A shared lock shows the limit to other sessions.
CREATE OR REPLACE FUNCTION ${s}.limit_time(timeout_ms integer) RETURNS text LANGUAGE plpgsql AS $etl$
DECLARE
  ms text := greatest(timeout_ms, 1);
  ignored text;
BEGIN${['statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout'].map(tighten).join('')}
  -- Otherwise a statement runs on, and keeps its locks, after its client has died. Not every platform has this.
  IF version() LIKE ANY ('{%linux%,%darwin%,%freebsd%}') THEN
    ignored := set_config('client_connection_check_interval', '500', true);
  END IF;
  -- What is acknowledged must outlive a crash, and a failover to a synchronous standby.
  IF current_setting('synchronous_commit') IN ('off', 'local') THEN
    ignored := set_config('synchronous_commit', 'on', true);
  END IF;
  RETURN pg_try_advisory_xact_lock_shared(${TIME_LIMIT_LOCK}, timeout_ms);
END $etl$;

-- Ends the store's transactions that are past their limit, since no timeout fires for a client that froze within a
-- message. With a name, it ends only the holder of that lock. One that waits for a standby has committed, and is spared.
CREATE OR REPLACE FUNCTION ${s}.evict(name text, even_if_in_time boolean) RETURNS boolean LANGUAGE plpgsql AS $etl$
DECLARE
  named_lock bigint := ${s}.lock_id(name);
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
    WHERE time_limit.objsubid = 2 AND time_limit.classid = ${TIME_LIMIT_LOCK}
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
`;
