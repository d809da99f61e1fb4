import { WITH_OWNERS_RIGHTS } from './v2-turns.js';

export const turnsV3 = (s: string): string => `
-- Locks and gives the job that may follow a running one within its turn. None may while a newcomer waits.
-- It reads on from the running job, and so not past the index entries of all that have finished since the last vacuum.
-- It is planned under the settings of finish_jobs.
CREATE OR REPLACE FUNCTION ${s}.prolong_turn(running_id uuid, turn_start timestamptz, in_order boolean) RETURNS uuid
LANGUAGE plpgsql ${WITH_OWNERS_RIGHTS} AS $etl$
DECLARE
  running record;
  next_id uuid;
BEGIN
  SELECT owner, created_at INTO running FROM ${s}.jobs job
  WHERE id = running_id AND (SELECT true FROM ${s}.turns WHERE api = job.api AND is_newcomer LIMIT 1) IS NULL;
  IF NOT FOUND THEN RETURN NULL; END IF;

  IF NOT in_order THEN
    SELECT id INTO next_id FROM ${s}.jobs
    WHERE owner = running.owner AND status = 'PENDING' AND crashes = 0 AND due_at BETWEEN running.created_at AND now()
    ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED;
  ELSIF pg_try_advisory_xact_lock(${s}.line_lock(running.owner)) THEN
    -- The lock keeps a job from being requeued between the two. One may have come in ahead of the running job, though,
    -- and a job from after the start of the turn would have to wait for it.
    SELECT id INTO next_id FROM ${s}.jobs WHERE id = (
      SELECT id FROM ${s}.jobs WHERE owner = running.owner AND status = 'PENDING' AND created_at >= running.created_at
      ORDER BY created_at, id LIMIT 1
    ) AND (status = 'PENDING' AND crashes = 0 AND due_at <= now() AND created_at < turn_start) IS TRUE FOR UPDATE SKIP LOCKED;
  END IF;
  RETURN next_id;
END $etl$;
`;
