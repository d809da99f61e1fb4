import { BY_INDEX } from './v2-keys.js';

const STATUSES = ['PENDING', 'RUNNING', 'SUCCEEDED', 'FAILED', 'CANCELLED'];
const COLUMNS =
  'id, created_at, updated_at, attempts, crashes, record_count, skips_invalid, status, failure_code, correlation_id, principal, failure';
const NEWEST_FIRST = 'ORDER BY created_at DESC, id DESC';

/** The indexes have each status in order. Merging five scans of them reads little more than the page itself. */
function page(s: string, isWithin: string): string {
  const scans = STATUSES.map(
    (status) => `(SELECT ${COLUMNS} FROM ${s}.jobs
      WHERE ${isWithin} AND status = '${status}' AND (created_at, id) < (before_time, before_id)
        AND coalesce(only_status, '${status}') = '${status}' ${NEWEST_FIRST})`,
  );
  return `RETURN QUERY ${scans.join('\n    UNION ALL ')}\n    ${NEWEST_FIRST} LIMIT page_size`;
}

export const listingV3 = (s: string): string => `
CREATE TYPE ${s}.listed_job AS (id uuid, created_at timestamptz, updated_at timestamptz, attempts integer, crashes integer,
  record_count integer, skips_invalid boolean, status text, failure_code text, correlation_id text, principal text, failure text);

-- A page of one principal's jobs, or without an owner, of a whole API's. As a function it is planned once for a session.
CREATE FUNCTION ${s}.list_jobs(job_owner bytea, job_api text, only_status text, before_time timestamptz, before_id uuid,
  page_size integer) RETURNS SETOF ${s}.listed_job LANGUAGE plpgsql STABLE ${BY_INDEX} SET enable_sort = off AS $etl$
BEGIN
  IF job_owner IS NOT NULL THEN
    ${page(s, 'owner = job_owner')};
  ELSE
    ${page(s, 'api = job_api')};
  END IF;
END $etl$;
`;
