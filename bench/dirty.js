// How much longer a batch with bad records takes than a clean one, under `onInvalid=skip`.
import assert from 'node:assert/strict';
import pg from 'pg';
import { createEtlApi } from '../dist/index.js';
import { postgresStore, tableTarget } from '../dist/postgres.js';
import { seededRandom } from '../test/support/random.js';
import { interleave, median, printTable, whole } from './figures.js';
import { ordersJson } from './records.js';
import { workloads } from './workloads.js';

const SIZES = [1_000, 10_000, 100_000];
const SHARES = [0, 1, 10, 50, 100];

const narrow = { definition: 'id text PRIMARY KEY, v int CHECK (v > 0)', columns: ['id', 'v'] };
const upsert = { key: ['id'], action: 'update' };
const { types } = workloads.columns;
const [order] = JSON.parse(ordersJson(1));
const checked = (at, isBad) => ({ id: `r${at}`, v: isBad ? 0 : 1 + at });

/** `record` gets the index, whether to spoil it, and the size of the batch. */
const cases = {
  '2 columns, a check': { ...narrow, record: checked },
  'The same as an upsert': { ...narrow, onConflict: upsert, record: checked },
  '17 columns, a check': {
    definition: `${Object.entries(types).map((column) => column.join(' '))}, PRIMARY KEY (id), CHECK (quantity > 0)`,
    columns: Object.keys(types),
    record: (at, isBad) => ({ ...order, id: `r${at}`, quantity: isBad ? 0 : 1 }),
  },
  'A tree with orphans, children first': {
    definition: 'id text PRIMARY KEY, up text REFERENCES dirty',
    columns: ['id', 'up'],
    record: (at, isBad, size) => ({ id: `r${size - at}`, up: isBad ? 'none' : `r${Math.ceil((size - at) / 8)}` }),
  },
  'A value that only the database can judge': {
    definition: 'id text PRIMARY KEY, address inet',
    columns: ['id', 'address'],
    record: (at, isBad) => ({
      id: `r${at}`,
      address: `10.${at >> 16}.${(at >> 8) & 255}.${isBad ? `x${at}` : at & 255}`,
    }),
  },
  'Versions of one key': { ...narrow, onConflict: upsert, record: (at, isBad) => ({ ...checked(at, isBad), id: 'r' }) },
};

export async function benchDirty({ pool, databaseUrl, rounds, isBrief }) {
  const apiPool = new pg.Pool({ connectionString: databaseUrl });
  const limits = { maxBatchRecords: 100_000, maxPayloadBytes: 67_108_864, timeoutMs: 120_000 };
  const rows = [];
  for (const [title, { definition, columns, onConflict, record }] of Object.entries(cases)) {
    await pool.query(`DROP TABLE IF EXISTS dirty; CREATE TABLE dirty (${definition})`);
    const target = tableTarget({ table: 'dirty', columns, onConflict });
    const api = createEtlApi({ name: 'dirty', store: postgresStore(apiPool), target, ...limits });

    for (const size of isBrief ? SIZES.slice(0, 2) : SIZES) {
      async function measure(share) {
        const random = seededRandom(share + 1);
        const body = JSON.stringify(Array.from({ length: size }, (_, at) => record(at, random(100) < share, size)));
        await pool.query('TRUNCATE dirty');
        const startedAt = performance.now();
        const options = { principal: 'p', key: crypto.randomUUID(), onInvalid: 'skip' };
        const { ids, rejected } = await api.process(body, options);
        const ms = performance.now() - startedAt;
        assert.ok(ids.length + rejected.length === size && rejected.length > 0 === share > 0);
        return ms;
      }
      if (size === SIZES[0]) await interleave(SHARES, 5, measure);
      const times = await interleave(SHARES, size === SIZES[0] ? 5 * rounds : rounds, measure);
      const [clean, ...dirty] = SHARES.map((share) => median(times[share]));
      rows.push([title, whole(size), clean.toFixed(1), ...dirty.map((ms) => (ms / clean).toFixed(1))]);
    }
  }
  await apiPool.end();
  const shares = SHARES.slice(1).map((share) => `${share}% bad, × clean`);
  printTable('Bad records', ['Table', 'Records', 'Clean, ms', ...shares], rows);
}
