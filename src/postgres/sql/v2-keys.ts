/** Plans are kept for the life of a session, so one made while a table was small must still suit it when large. */
export const BY_INDEX =
  'SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan';

/** For a function that runs after a target's work. */
export const CHECK_SETTINGS = `IF current_setting('transaction_read_only') = 'on' OR pg_client_encoding() <> 'UTF8' THEN
    RAISE 'etl-contract: the settings of the target will be undone first (nothing is wrong)' USING ERRCODE = 'ET003';
  END IF;`;

export const keysV2 = (s: string): string => `
-- Neither column has a default, so the ledger is not rewritten. A key of version 1 has no mark.
ALTER TABLE ${s}.keys ADD mark text, ADD result text;

CREATE FUNCTION ${s}.insert_key(timeout_ms integer, key_hash text, key_digest text, key_api text, key_mark text,
  key_response text, key_names_job boolean, key_result text) RETURNS text LANGUAGE plpgsql AS $etl$
DECLARE
  -- An assignment is far cheaper than PERFORM.
  ignored text := ${s}.limit_time(timeout_ms);
BEGIN
  IF pg_try_advisory_xact_lock(${s}.lock_id(key_hash)) THEN
    INSERT INTO ${s}.keys (hash, digest, api, mark, response, names_job, result)
    VALUES (decode(key_hash, 'hex'), decode(key_digest, 'hex'), key_api, key_mark, key_response, key_names_job, key_result)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN RETURN NULL; END IF;
  END IF;
  RAISE 'etl-contract: this idempotency key is taken (a client has retried; nothing is wrong)' USING ERRCODE = 'ET001';
END $etl$;

CREATE FUNCTION ${s}.save_result(key_hash text, key_result text) RETURNS text LANGUAGE plpgsql ${BY_INDEX} AS $etl$
BEGIN
  ${CHECK_SETTINGS}
  UPDATE ${s}.keys SET result = key_result WHERE hash = decode(key_hash, 'hex');
  RETURN NULL;
END $etl$;

-- In version 1, the first line of the response was the mark of a batch, and a job had none.
CREATE FUNCTION ${s}.read_key(key_hash text, may_evict boolean, OUT key_digest text, OUT key_mark text,
  OUT key_response text, OUT key_result text, OUT evicted boolean) LANGUAGE plpgsql ${BY_INDEX} AS $etl$
BEGIN
  SELECT encode(digest, 'hex'), coalesce(mark, ''),
    CASE WHEN mark IS NULL AND NOT names_job THEN substr(response, 14) ELSE response END, result
  INTO key_digest, key_mark, key_response, key_result FROM ${s}.keys WHERE hash = decode(key_hash, 'hex');
  IF FOUND THEN
    PERFORM ${s}.await_standby();
  ELSIF may_evict THEN
    evicted := ${s}.evict(key_hash, false);
  END IF;
END $etl$;

-- A server of version 1 that still runs would misread a newer key. It answers 503, and the retry reaches a newer server.
CREATE OR REPLACE FUNCTION ${s}.find_key(key_hash text, may_evict boolean, OUT key_digest text, OUT key_response text,
  OUT evicted boolean) LANGUAGE plpgsql ${BY_INDEX} AS $etl$
DECLARE
  key_mark text;
BEGIN
  SELECT encode(digest, 'hex'), response, mark INTO key_digest, key_response, key_mark
  FROM ${s}.keys WHERE hash = decode(key_hash, 'hex');
  IF key_mark IS NOT NULL THEN
    RAISE 'etl-contract: a newer release has stored this key' USING ERRCODE = 'object_in_use';
  ELSIF FOUND THEN
    PERFORM ${s}.await_standby();
  ELSIF may_evict THEN
    evicted := ${s}.evict(key_hash, false);
  END IF;
END $etl$;
`;
