// How principals take turns. A principal's active jobs are its line. A turn is a note that says when to look at a line,
// so a claim reads neither the jobs that are held up nor the lines that wait out a backoff.
//
// A turn too many does no harm, and none is ever missing: a trigger leaves one with every change that may let a job
// start, whoever makes it, and a claim removes a line's turns before it looks at the line.
import { BY_INDEX } from './v2-keys.js';

/** Only these functions touch the tables of version 2, which therefore need no grants. None gives out a job's content. */
export const WITH_OWNERS_RIGHTS = 'SECURITY DEFINER SET search_path = pg_catalog, pg_temp';

export const turnsV2 = (s: string): string => table(s) + leaveTurn(s) + takeTurn(s);

const table = (s: string): string => `
CREATE TABLE ${s}.turns (
  due_at timestamptz NOT NULL,
  id uuid NOT NULL DEFAULT gen_random_uuid(),
  owner bytea NOT NULL,
  api text COLLATE "C" NOT NULL,
  PRIMARY KEY (owner, id)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);
CREATE INDEX turns_by_due ON ${s}.turns (api, due_at);
INSERT INTO ${s}.turns (api, owner, due_at)
SELECT api, owner, min(due_at) FROM ${s}.jobs WHERE status = 'PENDING' GROUP BY api, owner;

-- The start of a line: a job that is running, and then those that wait, oldest first.
CREATE FUNCTION ${s}.line_of(line bytea, length integer) RETURNS SETOF ${s}.jobs LANGUAGE sql STABLE AS $etl$
  (SELECT * FROM ${s}.jobs WHERE owner = line AND status = 'RUNNING' ORDER BY created_at, id LIMIT 1)
  UNION ALL
  (SELECT * FROM ${s}.jobs WHERE owner = line AND status = 'PENDING' ORDER BY created_at, id LIMIT length)
$etl$;

-- Held by a claim that keeps order, so that no two start a job of one line.
CREATE FUNCTION ${s}.line_lock(line bytea) RETURNS bigint LANGUAGE sql STABLE AS $etl$
  SELECT ${s}.lock_id('line ' || encode(line, 'hex'))
$etl$;

-- Shared by transactions that count on a turn that is already there. There are 256, since one may touch many lines.
CREATE FUNCTION ${s}.turn_lock(line bytea) RETURNS bigint LANGUAGE sql STABLE AS $etl$
  SELECT ${s}.lock_id('turn ' || encode(substr(line, 1, 1), 'hex'))
$etl$;
`;

const removeTurns = (s: string, owner: string): string => `DELETE FROM ${s}.turns
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM ${s}.turns WHERE owner = ${owner} FOR UPDATE SKIP LOCKED))`;

const leaveTurn = (s: string): string => `
CREATE FUNCTION ${s}.leave_turn() RETURNS trigger LANGUAGE plpgsql ${WITH_OWNERS_RIGHTS} ${BY_INDEX} SET enable_sort = off AS $etl$
BEGIN
  IF TG_OP = 'INSERT' AND NEW.created_at = now() THEN
    -- A new job comes last in its line, also where the clock is coarse or has been set back.
    NEW.created_at := greatest(NEW.created_at, interval '1 microsecond' + (
      SELECT max(newest.created_at) FROM unnest('{PENDING,RUNNING}'::text[]) active, LATERAL (
        SELECT created_at FROM ${s}.jobs WHERE owner = NEW.owner AND status = active ORDER BY created_at DESC LIMIT 1
      ) newest));
  END IF;

  IF OLD.status = 'RUNNING' THEN
    -- The line goes behind all that have waited while this job ran.
    ${removeTurns(s, 'NEW.owner')};
  ELSIF NEW.status = 'PENDING' AND pg_try_advisory_xact_lock_shared(${s}.turn_lock(NEW.owner)) THEN
    PERFORM FROM ${s}.turns WHERE owner = NEW.owner AND (due_at <= clock_timestamp()) IS TRUE LIMIT 1;
    IF FOUND THEN RETURN NEW; END IF;
  END IF;
  INSERT INTO ${s}.turns (api, owner, due_at) VALUES (NEW.api, NEW.owner, clock_timestamp());
  RETURN NEW;
END $etl$;

CREATE TRIGGER on_submit BEFORE INSERT ON ${s}.jobs FOR EACH ROW WHEN (NEW.status = 'PENDING')
EXECUTE FUNCTION ${s}.leave_turn();
CREATE TRIGGER on_status AFTER UPDATE OF status ON ${s}.jobs FOR EACH ROW WHEN (NEW.status <> 'RUNNING' AND NOT NEW.is_follower)
EXECUTE FUNCTION ${s}.leave_turn();
-- Also for a target that turns triggers off with session_replication_role.
ALTER TABLE ${s}.jobs ENABLE ALWAYS TRIGGER on_submit, ENABLE ALWAYS TRIGGER on_status;
`;

/** Bounds the locks and the time of one claim. */
const MAX_IDLE_LINES = 50;

const takeTurn = (s: string): string => `
-- Gives the ids of the jobs to start: null if there are none, and an empty array if it has more lines to look at.
-- It is planned under the settings of take_jobs.
CREATE FUNCTION ${s}.take_turn(job_api text, in_order boolean, max_jobs integer, max_records integer) RETURNS uuid[]
LANGUAGE plpgsql ${WITH_OWNERS_RIGHTS} AS $etl$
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
`;
