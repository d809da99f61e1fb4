/** The first half of the advisory lock that shows a holder's time limit: "etl" and a zero byte. */
const TIME_LIMIT_LOCK = 0x65746c00;

const TIMEOUTS = ['statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout'];

/**
 * PL/pgSQL sets up each expression anew in every transaction, which costs more than running it. So where the host has left
 * PostgreSQL's defaults, one expression does all that `limit_time_with_care` would.
 */
const limitTime = (s: string): string => `CASE
    WHEN concat(${[...TIMEOUTS, 'synchronous_commit'].map((name) => `current_setting('${name}')`).join(', ')}) = '000on'
      AND timeout_ms > 0 AND ${s}.can_watch_clients()
    THEN concat(${TIMEOUTS.map((name) => `set_config('${name}', timeout_ms::text, true)`).join(', ')},
      set_config('client_connection_check_interval', '500', true), pg_try_advisory_xact_lock_shared(${TIME_LIMIT_LOCK}, timeout_ms))
    ELSE ${s}.limit_time_with_care(timeout_ms) END`;

export const locksV3 = (s: string): string => `
ALTER FUNCTION ${s}.limit_time(integer) RENAME TO limit_time_with_care;

-- It is immutable so that it is asked only when a plan is made.
CREATE FUNCTION ${s}.can_watch_clients() RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $etl$
BEGIN
  RETURN version() LIKE ANY ('{%linux%,%darwin%,%freebsd%}');
END $etl$;

CREATE FUNCTION ${s}.limit_time(timeout_ms integer) RETURNS text LANGUAGE plpgsql AS $etl$
BEGIN
  RETURN ${limitTime(s)};
END $etl$;

CREATE OR REPLACE FUNCTION ${s}.insert_key(timeout_ms integer, key_hash text, key_digest text, key_api text, key_mark text,
  key_response text, key_names_job boolean, key_result text) RETURNS text LANGUAGE plpgsql AS $etl$
BEGIN
  IF (CASE WHEN ${limitTime(s)} IS NOT NULL THEN pg_try_advisory_xact_lock(${s}.lock_id(key_hash)) END) THEN
    INSERT INTO ${s}.keys (hash, digest, api, mark, response, names_job, result)
    VALUES (decode(key_hash, 'hex'), decode(key_digest, 'hex'), key_api, key_mark, key_response, key_names_job, key_result)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN RETURN key_mark; END IF;
  END IF;
  RAISE 'etl-contract: this idempotency key is taken (a client has retried; nothing is wrong)' USING ERRCODE = 'ET001';
END $etl$;
`;
