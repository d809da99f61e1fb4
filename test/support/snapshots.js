import { runJob } from 'etl-contract';
import { sendLoad } from './loads.js';
import { errorsOf, serveTable } from './tables.js';

/** Like `serveTable`, for a target that takes snapshots. */
export async function serveSnapshots(db, definition, options, apiOptions) {
  const server = await serveTable(db, definition, { snapshots: true, ...options }, { loads: true, ...apiOptions });
  return {
    ...server,
    /** Runs a snapshot. Gives its counts as `inserted updated unchanged missing`, or else what was wrong with it. */
    async snapshot(parts, { maxMissing, tenant } = { maxMissing: 1_000_000 }) {
      const id = await sendLoad(server, parts, { snapshot: { maxMissing }, tenant });
      await runJob(server.api, id);
      const answer = await server.get(`/jobs/${id}?receipt=true`, { tenant });
      const { result, missing, failureCode, jobStatus } = answer.json;
      if (result) return Object.values(result).join(' ');
      return missing === undefined ? errorsOf(answer) || failureCode || jobStatus : `${missing} missing`;
    },
  };
}
