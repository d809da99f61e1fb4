import { removeTurns, WITH_OWNERS_RIGHTS } from './v2-turns.js';

/** Bounds the locks and the time of one claim. */
const MAX_IDLE_LINES = 50;

const findNext = (
  s: string,
  which: string,
): string => `SELECT following.id INTO next_id FROM ${s}.jobs running, LATERAL (
      SELECT id FROM ${s}.jobs WHERE ${which} FOR UPDATE SKIP LOCKED
    ) following
    WHERE running.id = running_id AND (SELECT true FROM ${s}.turns WHERE api = running.api AND is_newcomer LIMIT 1) IS NULL`;

export const takeTurnV2 = (s: string): string => `
-- Gives the ids of the jobs to start: null if there are none, and an empty array if it has more lines to look at.
-- It is planned under the settings of take_jobs.
CREATE FUNCTION ${s}.take_turn(job_api text, except_owners text[], in_order boolean, max_jobs integer,
  max_records integer) RETURNS uuid[] LANGUAGE plpgsql ${WITH_OWNERS_RIGHTS} AS $etl$
DECLARE
  due_turns CURSOR FOR SELECT owner FROM ${s}.turns WHERE api = job_api AND due_at <= now() ORDER BY due_at;
  line refcursor;
  head record;
  job record;
  ids uuid[];
  records integer;
  had_turn boolean;
  next_at timestamptz;
  idle_lines integer := 0;
  has_cleared boolean := false;
BEGIN
  FOR turn IN due_turns LOOP
    CONTINUE WHEN encode(turn.owner, 'hex') = ANY (except_owners);
    CONTINUE WHEN in_order AND NOT pg_try_advisory_xact_lock(${s}.line_lock(turn.owner));
    ${removeTurns(s, 'turn.owner')};
    had_turn := FOUND;

    IF in_order THEN
      OPEN line FOR SELECT id, status, due_at, crashes, groupable, context, record_count FROM ${s}.line_of(turn.owner, max_jobs);
    ELSE
      OPEN line FOR SELECT id, status, due_at, crashes, groupable, context, record_count FROM ${s}.jobs
      WHERE owner = turn.owner AND status = 'PENDING' AND crashes = 0 AND due_at <= now() ORDER BY due_at FOR UPDATE SKIP LOCKED;
    END IF;
    FETCH line INTO head;
    IF head.status = 'PENDING' AND head.crashes = 0 AND head.due_at <= now() THEN
      ids := ARRAY[head.id];
      records := head.record_count;
      WHILE head.groupable AND cardinality(ids) < max_jobs LOOP
        FETCH line INTO job;
        records := records + job.record_count;
        EXIT WHEN NOT FOUND OR NOT job.groupable OR job.crashes > 0 OR records > max_records
          OR job.context IS DISTINCT FROM head.context;
        ids := ids || job.id;
      END LOOP;
    END IF;
    CLOSE line;

    IF NOT had_turn OR in_order AND (ids IS NOT NULL OR head.status = 'RUNNING') THEN
      -- Whoever has removed the turns leaves the next one, and so does the end of a running job.
      next_at := NULL;
    ELSIF ids IS NOT NULL OR NOT pg_try_advisory_xact_lock(${s}.turn_lock(turn.owner)) THEN
      next_at := clock_timestamp();
    ELSIF in_order THEN
      -- Read afresh, since a job may have been committed just before the lock was got.
      SELECT due_at INTO next_at FROM (SELECT * FROM ${s}.line_of(turn.owner, 1) LIMIT 1) first WHERE crashes = 0;
    ELSE
      SELECT due_at INTO next_at FROM ${s}.jobs WHERE owner = turn.owner AND status = 'PENDING' AND crashes = 0
      ORDER BY due_at LIMIT 1;
    END IF;
    IF next_at IS NOT NULL THEN
      INSERT INTO ${s}.turns (api, owner, due_at) VALUES (job_api, turn.owner, next_at);
    END IF;

    IF ids IS NOT NULL THEN RETURN ids; END IF;
    CONTINUE WHEN NOT had_turn;
    has_cleared := has_cleared OR next_at IS NULL OR next_at > clock_timestamp();
    idle_lines := idle_lines + 1;
    IF idle_lines = ${MAX_IDLE_LINES} THEN RETURN CASE WHEN has_cleared THEN '{}'::uuid[] END; END IF;
  END LOOP;
  RETURN NULL;
END $etl$;

-- Locks and gives the job that may follow a running one within its turn. None may while a newcomer waits.
-- It reads on from the running job, and so not past the index entries of all that have finished since the last vacuum.
-- It is planned under the settings of finish_jobs.
CREATE FUNCTION ${s}.prolong_turn(running_id uuid, turn_start timestamptz, in_order boolean) RETURNS uuid
LANGUAGE plpgsql ${WITH_OWNERS_RIGHTS} AS $etl$
DECLARE
  next_id uuid;
BEGIN
  IF in_order THEN
    -- A job from after the start of the turn may have to wait for one that has come in ahead of the running job.
    ${findNext(
      s,
      `id = (
        SELECT id FROM ${s}.jobs WHERE owner = running.owner AND status = 'PENDING' AND created_at >= running.created_at
        ORDER BY created_at, id LIMIT 1
      ) AND (status = 'PENDING' AND crashes = 0 AND due_at <= now() AND created_at < turn_start) IS TRUE`,
    )};
  ELSE
    ${findNext(
      s,
      `owner = running.owner AND status = 'PENDING' AND crashes = 0 AND due_at BETWEEN running.created_at AND now()
      ORDER BY due_at LIMIT 1`,
    )};
  END IF;
  RETURN next_id;
END $etl$;
`;
