// What each outcome of a batch costs, without HTTP: one `api.process` after another.
import assert from 'node:assert/strict';
import pg from 'pg';
import { createEtlApi } from '../dist/index.js';
import { postgresStore, tableTarget } from '../dist/postgres.js';
import { interleave, median, printTable, whole } from './figures.js';
import { createTable, workloads } from './workloads.js';

const { table, types, records: movies } = workloads.movies;

export async function benchCalls({ pool, databaseUrl, rounds, seconds, sizes }) {
  await createTable(pool, workloads.movies);
  const apiPool = new pg.Pool({ connectionString: databaseUrl });
  const target = tableTarget({ table, columns: Object.keys(types), principalColumn: 'tenant' });
  const api = createEtlApi({ name: 'calls', store: postgresStore(apiPool), target });
  let count = 0;
  const rows = [];

  for (const size of sizes) {
    const records = movies(size);
    const [good, bad] = [{}, { imdb_votes: 'many' }].map((change) =>
      Buffer.from(JSON.stringify(records.with(-1, { ...records.at(-1), ...change }))),
    );
    const send = (body, principal, key = crypto.randomUUID()) => api.process(body, { principal, key });
    const refused = (errorCode, body) => assert.rejects(send(body, 'first'), { errorCode });
    const calls = {
      'A write': () => send(good, `tenant-${count++}`),
      'A replay': async () => assert.ok((await send(good, 'first', `key-${size}`)).replayed),
      'Broken JSON': () => refused('etl_invalid_json', good.subarray(0, -1)),
      'A bad value': () => refused('etl_invalid_record', bad),
      'Ids that are taken': () => refused('etl_invalid_record', good),
    };
    await pool.query(`TRUNCATE ${table}`);
    await send(good, 'first', `key-${size}`);
    const times = await interleave(Object.keys(calls), rounds, async (name) => {
      const startedAt = performance.now();
      let made = 0;
      for (; performance.now() - startedAt < seconds * 300; made++) await calls[name]();
      return (performance.now() - startedAt) / made;
    });
    rows.push([whole(size), ...Object.values(times).map((each) => median(each).toFixed(2))]);
    if (size === sizes.at(-1))
      printTable('Milliseconds for one `api.process`', ['Records', ...Object.keys(calls)], rows);
  }
  await apiPool.end();
}
