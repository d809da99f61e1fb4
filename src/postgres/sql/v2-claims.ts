import { BY_INDEX, CHECK_SETTINGS } from './v2-keys.js';

export const LEASE = `interval '5000 ms'`;

/** A larger payload is read after the claim has committed, so that a worker that it kills has its crash counted. */
const start = (s: string, which: string): string => `RETURN QUERY
  UPDATE ${s}.jobs job SET status = 'RUNNING', claim = token, attempts = attempts + 1, groupable = false,
    updated_at = clock_timestamp(), due_at = clock_timestamp() + ${LEASE}
  WHERE ${which} AND (status = 'PENDING') IS TRUE
  RETURNING id, created_at, attempts, record_count, correlation_id, principal, context, skips_invalid, result, failures,
    failing_since, CASE WHEN octet_length(payload) <= 65536 THEN payload END,
    CASE WHEN is_single THEN (
      SELECT true FROM ${s}.jobs WHERE owner = job.owner AND status = 'PENDING' AND created_at >= job.created_at AND id <> job.id
      ORDER BY created_at LIMIT 1) END`;

export const claimsV2 = (s: string): string => `
CREATE TYPE ${s}.claimed_job AS (id uuid, created_at timestamptz, attempts integer, record_count integer,
  correlation_id text, principal text, context text, skips_invalid boolean, result text, failures integer,
  failing_since timestamptz, small_payload text, has_next boolean);

-- Makes jobs RUNNING: the one that is named, or else the next in turn. A row of nulls asks the caller to call again.
CREATE FUNCTION ${s}.take_jobs(job_api text, token uuid, named_id uuid, except_owners text[], in_order boolean,
  is_alone boolean, max_jobs integer, max_records integer) RETURNS SETOF ${s}.claimed_job
LANGUAGE plpgsql ${BY_INDEX} SET enable_sort = off AS $etl$
DECLARE
  -- A claim that a database crash undoes is harmless, so its commit need not wait for the disk.
  ignored text := set_config('synchronous_commit', 'off', true);
  is_single boolean := max_jobs = 1;
  ids uuid[];
  line bytea;
BEGIN
  IF named_id IS NULL THEN
    ids := ${s}.take_turn(job_api, except_owners, in_order, max_jobs, max_records);
    IF ids IS NULL THEN RETURN; END IF;
  ELSE
    -- IS TRUE leaves the primary key as the only index that fits.
    SELECT ARRAY[id], owner INTO ids, line FROM ${s}.jobs
    WHERE id = named_id AND (api = job_api AND status = 'PENDING' AND (is_alone OR crashes = 0)) IS TRUE;
    IF NOT FOUND OR encode(line, 'hex') = ANY (except_owners) THEN RETURN; END IF;
    IF in_order THEN
      IF NOT pg_try_advisory_xact_lock(${s}.line_lock(line)) THEN RETURN; END IF;
      IF named_id <> (SELECT id FROM ${s}.line_of(line, 1) LIMIT 1) THEN RETURN; END IF;
    END IF;
  END IF;

  ${start(s, 'id = ANY (ids)')};
  IF NOT FOUND THEN RETURN NEXT NULL; END IF;
END $etl$;

-- Makes jobs SUCCEEDED. Given the start of their turn, it starts the line's next job in the same commit, if one may follow.
CREATE FUNCTION ${s}.finish_jobs(token uuid, ids uuid[], results jsonb, turn_start timestamptz, in_order boolean)
RETURNS SETOF ${s}.claimed_job LANGUAGE plpgsql ${BY_INDEX} SET enable_sort = off AS $etl$
DECLARE
  is_single boolean := true;
  next_id uuid;
  finished integer;
BEGIN
  ${CHECK_SETTINGS}
  IF turn_start IS NOT NULL THEN next_id := ${s}.prolong_turn(ids[1], turn_start, in_order); END IF;
  UPDATE ${s}.jobs
  SET status = 'SUCCEEDED', claim = NULL, principal = NULL, context = NULL, payload = NULL, failure = NULL,
    result = results ->> (array_position(ids, id) - 1), is_mid_turn = next_id IS NOT NULL OR id <> ids[1],
    updated_at = clock_timestamp(), due_at = clock_timestamp()
  WHERE id = ANY (ids) AND claim = token;
  GET DIAGNOSTICS finished = ROW_COUNT;
  IF finished < cardinality(ids) THEN
    RAISE 'etl-contract: this job was cancelled or taken over, so its rows are rolled back' USING ERRCODE = 'ET002';
  END IF;
  IF next_id IS NULL THEN RETURN; END IF;
  ${start(s, 'id = next_id')};
END $etl$;
`;
