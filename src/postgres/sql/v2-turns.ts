// How principals take turns. A principal's active jobs are its line. A turn is a note that says when to look at a line,
// so a claim reads neither the jobs that are held up nor the lines that wait out a backoff.
//
// A turn too many does no harm, and none is ever missing: a trigger leaves one with every change that may let a job
// start, whoever makes it, and a claim removes a line's turns before it looks at the line.
import { BY_INDEX } from './v2-keys.js';

/** Only these functions touch the tables of version 2, which therefore need no grants. None gives out a job's content. */
export const WITH_OWNERS_RIGHTS = 'SECURITY DEFINER SET search_path = pg_catalog, pg_temp';

export const turnsV2 = (s: string): string => table(s) + leaveTurn(s);

const table = (s: string): string => `
-- is_newcomer marks the turn of a line that was empty.
CREATE TABLE ${s}.turns (
  due_at timestamptz NOT NULL,
  id uuid NOT NULL DEFAULT gen_random_uuid(),
  is_newcomer boolean NOT NULL DEFAULT false,
  owner bytea NOT NULL,
  api text COLLATE "C" NOT NULL,
  PRIMARY KEY (owner, id)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);
CREATE INDEX turns_by_due ON ${s}.turns (api, due_at);
CREATE INDEX turns_of_newcomers ON ${s}.turns (api) WHERE is_newcomer;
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

export const removeTurns = (s: string, owner: string): string => `DELETE FROM ${s}.turns
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM ${s}.turns WHERE owner = ${owner} FOR UPDATE SKIP LOCKED))`;

const leaveTurn = (s: string): string => `
CREATE FUNCTION ${s}.leave_turn() RETURNS trigger LANGUAGE plpgsql ${WITH_OWNERS_RIGHTS} ${BY_INDEX} SET enable_sort = off AS $etl$
DECLARE
  last_at timestamptz;
BEGIN
  IF TG_OP = 'INSERT' THEN
    SELECT max(newest.created_at) INTO last_at FROM unnest('{PENDING,RUNNING}'::text[]) active, LATERAL (
      SELECT created_at FROM ${s}.jobs WHERE owner = NEW.owner AND status = active ORDER BY created_at DESC LIMIT 1
    ) newest;
    -- A new job comes last in its line, also where the clock is coarse or has been set back. A restored one keeps its time.
    IF NEW.created_at = now() THEN NEW.created_at := greatest(now(), last_at + interval '1 microsecond'); END IF;
  END IF;

  IF OLD.status = 'RUNNING' THEN
    -- The line goes behind all that have waited while this job ran.
    ${removeTurns(s, 'NEW.owner')};
  ELSIF NEW.status = 'PENDING' AND pg_try_advisory_xact_lock_shared(${s}.turn_lock(NEW.owner)) THEN
    PERFORM FROM ${s}.turns WHERE owner = NEW.owner AND (due_at <= clock_timestamp()) IS TRUE LIMIT 1;
    IF FOUND THEN RETURN NEW; END IF;
  END IF;
  INSERT INTO ${s}.turns (api, owner, due_at, is_newcomer)
  VALUES (NEW.api, NEW.owner, clock_timestamp(), TG_OP = 'INSERT' AND last_at IS NULL);
  RETURN NEW;
END $etl$;

CREATE TRIGGER on_submit BEFORE INSERT ON ${s}.jobs FOR EACH ROW WHEN (NEW.status = 'PENDING')
EXECUTE FUNCTION ${s}.leave_turn();
CREATE TRIGGER on_status AFTER UPDATE OF status ON ${s}.jobs FOR EACH ROW WHEN (NEW.status <> 'RUNNING' AND NOT NEW.is_mid_turn)
EXECUTE FUNCTION ${s}.leave_turn();
-- Also for a target that turns triggers off with session_replication_role.
ALTER TABLE ${s}.jobs ENABLE ALWAYS TRIGGER on_submit, ENABLE ALWAYS TRIGGER on_status;
`;
