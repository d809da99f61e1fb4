/** For the stores whose `tx` belongs to an ORM, which has more ways to send a COMMIT than a store can watch. */
export const guardV2 = (s: string): string => `
CREATE FUNCTION ${s}.refuse_commit() RETURNS text LANGUAGE plpgsql AS $etl$
BEGIN
  RAISE 'etl-contract: a target may not commit; the store does, with the key' USING ERRCODE = 'ET020';
END $etl$;

-- A COMMIT first reads every cursor WITH HOLD to its end, so it fails for as long as this one is open.
CREATE FUNCTION ${s}.guard_work(remaining_ms integer) RETURNS text LANGUAGE plpgsql AS $etl$
DECLARE
  ignored text;
BEGIN
  EXECUTE $sql$DECLARE etl_guard NO SCROLL CURSOR WITH HOLD FOR SELECT ${s}.refuse_commit()$sql$;
  -- At the deadline, the store's ROLLBACK must come before the server hangs up, which not every ORM survives.
  IF current_setting('idle_in_transaction_session_timeout')::interval >= remaining_ms * interval '1 ms' THEN
    ignored := set_config('idle_in_transaction_session_timeout', (remaining_ms + 1000)::text, true);
  END IF;
  RETURN NULL;
END $etl$;
`;
