ALTER FUNCTION @schema@.read_key(text, boolean) RENAME TO look_up_key;

-- A response that begins with a tab is a note on where the ids are. A server of version 2 that still runs would send it as
-- an id. With this it answers 503, and the retry reaches a newer server.
CREATE FUNCTION @schema@.read_key(key_hash text, may_evict boolean, OUT key_digest text, OUT key_mark text,
  OUT key_response text, OUT key_result text, OUT evicted boolean) LANGUAGE plpgsql AS $etl$
BEGIN
  SELECT * INTO key_digest, key_mark, key_response, key_result, evicted FROM @schema@.look_up_key(key_hash, may_evict);
  IF ascii(key_response) = 9 THEN
    RAISE 'etl-contract: a newer release has stored this key' USING ERRCODE = 'object_in_use';
  END IF;
END $etl$;

ALTER FUNCTION @schema@.limit_time(integer) RENAME TO limit_time_with_care;

-- It is immutable so that it is asked only when a plan is made.
CREATE FUNCTION @schema@.can_watch_clients() RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $etl$
BEGIN
  RETURN version() LIKE ANY ('{%linux%,%darwin%,%freebsd%}');
END $etl$;

CREATE FUNCTION @schema@.limit_time(timeout_ms integer) RETURNS text LANGUAGE plpgsql AS $etl$
BEGIN
  RETURN CASE
    WHEN concat(current_setting('statement_timeout'), current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout'), current_setting('synchronous_commit')) = '000on'
      AND timeout_ms > 0 AND @schema@.can_watch_clients()
    THEN concat(set_config('statement_timeout', timeout_ms::text, true), set_config('lock_timeout', timeout_ms::text, true), set_config('idle_in_transaction_session_timeout', timeout_ms::text, true),
      set_config('client_connection_check_interval', '500', true), pg_try_advisory_xact_lock_shared(1702128640, timeout_ms))
    ELSE @schema@.limit_time_with_care(timeout_ms) END;
END $etl$;

CREATE OR REPLACE FUNCTION @schema@.insert_key(timeout_ms integer, key_hash text, key_digest text, key_api text, key_mark text,
  key_response text, key_names_job boolean, key_result text) RETURNS text LANGUAGE plpgsql AS $etl$
BEGIN
  IF (CASE WHEN CASE
    WHEN concat(current_setting('statement_timeout'), current_setting('lock_timeout'), current_setting('idle_in_transaction_session_timeout'), current_setting('synchronous_commit')) = '000on'
      AND timeout_ms > 0 AND @schema@.can_watch_clients()
    THEN concat(set_config('statement_timeout', timeout_ms::text, true), set_config('lock_timeout', timeout_ms::text, true), set_config('idle_in_transaction_session_timeout', timeout_ms::text, true),
      set_config('client_connection_check_interval', '500', true), pg_try_advisory_xact_lock_shared(1702128640, timeout_ms))
    ELSE @schema@.limit_time_with_care(timeout_ms) END IS NOT NULL THEN pg_try_advisory_xact_lock(@schema@.lock_id(key_hash)) END) THEN
    INSERT INTO @schema@.keys (hash, digest, api, mark, response, names_job, result)
    VALUES (decode(key_hash, 'hex'), decode(key_digest, 'hex'), key_api, key_mark, key_response, key_names_job, key_result)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN RETURN key_mark; END IF;
  END IF;
  RAISE 'etl-contract: this idempotency key is taken (a client has retried; nothing is wrong)' USING ERRCODE = 'ET001';
END $etl$;
