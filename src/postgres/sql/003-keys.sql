-- Keys and time limits

-- Version 2 must not read a key any more: it would take a note on where the ids are for an id, and answer with it.
ALTER FUNCTION @schema@.read_key(text, boolean) RENAME TO look_up_key;
DROP FUNCTION @schema@.insert_key(integer, text, text, text, text, text, boolean, text);
ALTER FUNCTION @schema@.limit_time(integer) RENAME TO tighten_time_limits;

CREATE FUNCTION @schema@.can_watch_clients() RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $etl$
BEGIN
  RETURN version() LIKE ANY ('{%linux%,%darwin%,%freebsd%}');
END $etl$;

CREATE FUNCTION @schema@.limit_time(timeout_ms integer) RETURNS text LANGUAGE plpgsql AS $etl$
BEGIN
  -- PL/pgSQL sets up each expression anew in every transaction, which costs more than running it. So one expression does
  -- all the work in the usual case, where the host has left these settings at PostgreSQL's defaults.
  RETURN CASE
    WHEN concat(
        current_setting('statement_timeout'), current_setting('lock_timeout'),
        current_setting('idle_in_transaction_session_timeout'), current_setting('synchronous_commit')
      ) = '000on' AND timeout_ms > 0 AND @schema@.can_watch_clients()
    THEN concat(
      set_config('statement_timeout', timeout_ms::text, true),
      set_config('lock_timeout', timeout_ms::text, true),
      set_config('idle_in_transaction_session_timeout', timeout_ms::text, true),
      set_config('client_connection_check_interval', '500', true),
      pg_try_advisory_xact_lock_shared(1702128640, timeout_ms))
    ELSE @schema@.tighten_time_limits(timeout_ms) END;
END $etl$;

CREATE FUNCTION @schema@.add_key(timeout_ms integer, key_hash text, key_digest text, key_api text, key_mark text,
  key_response text, key_names_job boolean, key_result text) RETURNS boolean LANGUAGE plpgsql AS $etl$
BEGIN
  -- The lock keeps the INSERT from waiting for a rival that has inserted the same key and not yet committed.
  IF (timeout_ms IS NULL OR @schema@.limit_time(timeout_ms) IS NOT NULL)
    AND pg_try_advisory_xact_lock(@schema@.lock_id(key_hash))
  THEN
    INSERT INTO @schema@.keys (hash, digest, api, mark, response, names_job, result)
    VALUES (decode(key_hash, 'hex'), decode(key_digest, 'hex'), key_api, key_mark, key_response, key_names_job, key_result)
    ON CONFLICT DO NOTHING;
    RETURN FOUND;
  END IF;
  RETURN false;
END $etl$;

CREATE FUNCTION @schema@.refuse_taken_key() RETURNS boolean LANGUAGE plpgsql AS $etl$
BEGIN
  RAISE 'etl-contract: this idempotency key is taken (a client has retried; nothing is wrong)' USING ERRCODE = 'ET001';
END $etl$;

CREATE OR REPLACE FUNCTION @schema@.save_result(key_hash text, key_result text) RETURNS text LANGUAGE plpgsql
  SET enable_seqscan = off AS $etl$
BEGIN
  IF current_setting('transaction_read_only') = 'on' THEN
    RAISE 'etl-contract: the target has made its transaction read-only, and will run again' USING ERRCODE = 'ET003';
  END IF;
  UPDATE @schema@.keys SET result = key_result WHERE hash = decode(key_hash, 'hex');
  RETURN key_result;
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
COMMENT ON FUNCTION @schema@.limit_time IS
  'Bounds the open transaction on the server''s side, and makes its commit durable. Every transaction starts with it.
A shared advisory lock shows the limit to other sessions, so that evict can end a session that has passed it.';
COMMENT ON FUNCTION @schema@.tighten_time_limits IS
  'Does the work of limit_time where the host has changed the settings. A stricter limit of the host stays.';
COMMENT ON FUNCTION @schema@.can_watch_clients IS
  'Whether this platform can notice a dead client during a statement. It is immutable so that it runs only when a plan is made.';
COMMENT ON FUNCTION @schema@.add_key IS
  'Inserts the key. It gives false, without waiting, if the key is committed or in progress.
With timeout_ms it first calls limit_time, which saves a statement.';
COMMENT ON FUNCTION @schema@.refuse_taken_key IS
  'Fails, so that PostgreSQL skips the write that was sent in the same round trip as a key that is taken.';
COMMENT ON FUNCTION @schema@.save_result IS
  'Stores a result with the key that this transaction has added, and gives that result.
Its plan is kept for the whole session, so it must use the index even if it is made while the table is small.';
COMMENT ON FUNCTION @schema@.look_up_key IS
  'Gives what is committed under a key. If nothing is, may_evict ends a session that holds the key past its time limit.';
