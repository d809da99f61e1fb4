export const keysV3 = (s: string): string => `
ALTER FUNCTION ${s}.read_key(text, boolean) RENAME TO look_up_key;

-- A response that begins with a tab is a note on where the ids are. A server of version 2 that still runs would send it as
-- an id. With this it answers 503, and the retry reaches a newer server.
CREATE FUNCTION ${s}.read_key(key_hash text, may_evict boolean, OUT key_digest text, OUT key_mark text,
  OUT key_response text, OUT key_result text, OUT evicted boolean) LANGUAGE plpgsql AS $etl$
BEGIN
  SELECT * INTO key_digest, key_mark, key_response, key_result, evicted FROM ${s}.look_up_key(key_hash, may_evict);
  IF ascii(key_response) = 9 THEN
    RAISE 'etl-contract: a newer release has stored this key' USING ERRCODE = 'object_in_use';
  END IF;
END $etl$;
`;
