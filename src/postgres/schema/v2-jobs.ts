import { BY_INDEX } from './v2-keys.js';

export const jobsV2 = (s: string): string => `
ALTER TABLE ${s}.jobs ADD skips_invalid boolean NOT NULL DEFAULT false, ADD result text;

CREATE FUNCTION ${s}.complete_job(token uuid, job_id uuid, job_result text) RETURNS text LANGUAGE plpgsql ${BY_INDEX} AS $etl$
BEGIN
  UPDATE ${s}.jobs SET status = 'SUCCEEDED', claim = NULL, principal = NULL, context = NULL, payload = NULL,
    result = job_result, updated_at = clock_timestamp(), due_at = clock_timestamp()
  WHERE id = job_id AND claim = token;
  IF FOUND THEN RETURN NULL; END IF;
  RAISE 'etl-contract: this job was cancelled or taken over, so its rows are rolled back' USING ERRCODE = 'ET002';
END $etl$;
`;
