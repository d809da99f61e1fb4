// The parts of loads in PostgreSQL. schema.sql has the tables `loads` and `load_parts`, and the functions that are called here.
import { EtlProblem } from '../../problems/problem.js';
import type { Work } from '../../store/key-store.js';
import type { LoadStore } from '../../store/load-store.js';
import { askForStore } from '../../store/tx-lookup.js';
import { arrayOf } from '../queue/job-rows.js';
import { submitJob } from '../queue/submit.js';
import { ago } from '../times.js';
import type { Database } from '../transaction/database.js';

export function createLoadStore<Tx>(db: Database<Tx>): LoadStore<Tx> {
  const { schema } = db;
  return {
    async addPart({ api, owner, keyHash, id, payload, recordCount, notes }, { maxBytes, maxIdleMs }, deadline) {
      const [rows] = await db.transact(deadline, {
        text: `SELECT ${schema}.add_part($1::text, decode($2::text, 'hex'), decode($3::text, 'hex'), $4::text, $5::text,
          $6::text::integer, $7::text, $8::text::bigint, ${ago('$9::text')})::text`,
        values: [api, owner, keyHash, id, payload, String(recordCount), notes, String(maxBytes), String(maxIdleMs)],
        isHot: true,
      });
      if (rows?.[0]?.[0] !== 'true') throw new EtlProblem('etl_load_too_large');
    },

    submitLoad(job, { partIds, isSnapshot }, { maxIdleMs }, deadline) {
      // A job's check runs after its row was inserted, and a failure undoes that.
      const check: Work<Tx> = async (tx) => {
        const [isAttached] = await askForStore(tx, {
          text: `SELECT ${schema}.attach_parts($1::text::uuid, $2::text::text[], $3::text::boolean, ${ago('$4::text')})::text`,
          values: [job.id, arrayOf(partIds), String(isSnapshot), String(maxIdleMs)],
        });
        if (isAttached !== 'true') throw new EtlProblem('etl_load_part_not_found');
        return undefined;
      };
      return submitJob(db, { ...job, check }, deadline);
    },

    // The parts come through a cursor in the job's own transaction. That needs no second connection, and a cursor can still
    // be read after the target has switched to a role that may not see the store's tables.
    async openLoad(tx, jobId, partIds) {
      const [isOpen] = await askForStore(tx, {
        text: `SELECT ${schema}.open_load($1::text::uuid, $2::text::text[])::text`,
        values: [jobId, arrayOf(partIds)],
      });
      if (isOpen !== 'true') return 'superseded';
      return async (position) => {
        const [isRunning, payload, recordCount, notes] = await askForStore(tx, {
          text: `FETCH ABSOLUTE ${position + 1} FROM etl_parts`,
        });
        if (isRunning !== 'true') return undefined;
        if (!payload) throw new EtlProblem('etl_load_part_not_found');
        return { payload, recordCount: Number(recordCount), notes: notes ?? undefined };
      };
    },

    async expireLoads({ api, olderThanMs, limit }, deadline) {
      const expired = await db.rows(
        deadline,
        `DELETE FROM ${schema}.loads WHERE key_hash = ANY (ARRAY(
          SELECT key_hash FROM ${schema}.loads WHERE api = $1::text AND job_id IS NULL AND last_part_at <= ${ago('$2::text')}
          ORDER BY last_part_at LIMIT $3::text::integer FOR UPDATE SKIP LOCKED
        )) RETURNING api`,
        [api, String(olderThanMs), String(limit)],
      );
      return { count: expired.length };
    },
  };
}
