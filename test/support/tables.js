import { runJob } from 'etl-contract';
import { tableTarget } from 'etl-contract/postgres';
import { uniqueName } from './database.js';
import { newKey, serve } from './serve.js';

/** Creates a table and serves a `tableTarget` on it. `after` is further SQL, in which `%` stands for the table. */
export async function serveTable(db, definition, { after = [], ...options }, apiOptions) {
  const table = await db.createTable(definition);
  for (const sql of [after].flat()) await db.query(sql.replaceAll('%', table));
  const target = tableTarget({ table, ...options });
  const server = await serve({ store: db.store, target, extendedProblems: true, ...apiOptions });
  return {
    ...server,
    table,
    target,
    stored: async () => (await db.query(`SELECT t::text AS row FROM ${table} t`)).map(({ row }) => row).sort(),
    /** Gives the counts of a batch as `inserted updated unchanged`, or else what was wrong with it. */
    async write(body, more) {
      const answer = await server.post('/process?receipt=true', body, more);
      return answer.status === 200 ? Object.values(answer.json.result).join(' ') : (errorsOf(answer) ?? answer.code);
    },
    /** Gives the records that were left out of a batch. */
    async skip(body) {
      const answer = await server.post('/process?onInvalid=skip', body);
      return answer.status === 200 ? answer.json.rejected.map(describe).join() : answer.code;
    },
  };
}

const describe = ({ pointer, rule }) => `${pointer} ${rule}`;
export const errorsOf = ({ json }) => json?.errors?.map(describe).join();

export const upsertBy = (key, more) => ({ key: [key].flat(), action: 'update', ...more });

/** The statements, for `after`, that give the table a trigger. `when` is such as `BEFORE INSERT`. */
export function trigger(when, body, level = 'ROW') {
  const name = uniqueName('f');
  return [
    `CREATE FUNCTION ${name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ${body}; RETURN NEW; END $$`,
    `CREATE TRIGGER ${name} ${when} ON % FOR EACH ${level} EXECUTE FUNCTION ${name}()`,
  ];
}

/** Counts the round trips of a new `pg` pool in its member `trips`. */
export function countRoundTrips(pool) {
  pool.trips = 0;
  return pool.on('connect', (client) => client.connection.on('readyForQuery', () => pool.trips++));
}

/**
 * Sends records as a request with or without a key, or as a job. Gives `rejected` and `result` for a success, and else
 * `refused`. Both lists have the indexes of records.
 */
export async function sendAnyWay(api, random, records, onInvalid) {
  const succeeded = ({ rejected, result }) => ({ rejected: rejected.map(({ index }) => index), result });
  function refused(problem) {
    if (problem.errorCode !== 'etl_invalid_record') throw problem;
    return { refused: problem.errors.map(({ pointer }) => Number(pointer.split('/')[1])) };
  }
  const way = random(3);
  const options = { principal: 'p', onInvalid, key: way > 0 ? newKey() : undefined };
  if (way < 2) return api.process(records, options).then(succeeded, refused);
  return api.submitJob(records, options).then(async ({ jobRecordId }) => {
    while ((await runJob(api, jobRecordId)) === 'retrying');
    const job = await api.getJob(jobRecordId);
    return job.jobStatus === 'SUCCEEDED' ? succeeded(job) : refused(job.failure);
  }, refused);
}
