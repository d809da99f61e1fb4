// The rate of batches in which a tenth of the records are deletes, against that of plain upserts into the same table.
import assert from 'node:assert/strict';
import pg from 'pg';
import { createEtlApi } from '../dist/index.js';
import { postgresStore, tableTarget } from '../dist/postgres.js';
import { interleave, median, printTable, ratio, whole } from './figures.js';
import { workloads } from './workloads.js';

const CLIENTS = 4;
const { types, records: orders } = workloads.upsert;
const cases = {
  '`deleteWhen`': {},
  'With `softDelete`': { softDelete: 'deleted_at' },
  'With `softDelete` and `newerBy`': { softDelete: 'deleted_at', newerBy: 'customer_id' },
};

/**
 * Makes the body of a client's batch with a given number. Every other record is new, and the rest update or delete the rows that
 * the batch before has added.
 */
function bodyMaker(size, hasDeletes) {
  const records = orders(size).map((order, at) => {
    const change = { id: at % 2 === 0 ? `ord-~-${at}` : `ord-^-${at - 1}`, customer_id: '~' };
    return hasDeletes
      ? at % 10 === 1
        ? { op: 'd', ...change }
        : { op: 'u', ...order, ...change }
      : { ...order, ...change };
  });
  const template = JSON.stringify(records).replaceAll('"~"', '~');
  return (number) => template.replaceAll('~', number).replaceAll('^', number - 1);
}

export async function benchDeletes({ pool, databaseUrl, rounds, seconds, sizes }) {
  const columns = Object.entries(types).map((column) => column.join(' '));
  await pool.query(`CREATE TABLE mirror (tenant text, ${columns}, deleted_at timestamptz, PRIMARY KEY (tenant, id))`);
  const apiPool = new pg.Pool({ connectionString: databaseUrl });
  const rows = [];
  for (const [title, { softDelete, newerBy }] of Object.entries(cases)) {
    const onConflict = { key: ['tenant', 'id'], action: 'update', newerBy };
    const plain = { table: 'mirror', columns: Object.keys(types), principalColumn: 'tenant', onConflict };
    const apiOf = (options) =>
      createEtlApi({ name: 'mirror', store: postgresStore(apiPool), target: tableTarget(options) });
    const apis = {
      plain: apiOf(plain),
      deletes: apiOf({ ...plain, softDelete, deleteWhen: { member: 'op', is: 'd' } }),
    };

    for (const size of sizes.filter((each) => each % 10 === 0)) {
      async function measure(name, forSeconds = seconds) {
        const bodyOf = bodyMaker(size, name === 'deletes');
        await pool.query('TRUNCATE mirror');
        const startedAt = performance.now();
        let batches = 0;
        async function send(principal) {
          for (let number = 1; performance.now() - startedAt < forSeconds * 1000; number++, batches++) {
            const { result } = await apis[name].process(bodyOf(number), { principal, key: crypto.randomUUID() });
            if (number > 1) assert.deepEqual([result.unchanged, result.deleted ?? size / 10], [0, size / 10]);
          }
        }
        await Promise.all(Array.from({ length: CLIENTS }, (_, at) => send(`tenant-${at}`)));
        return (1000 * batches) / (performance.now() - startedAt);
      }
      await interleave(Object.keys(apis), 1, (name) => measure(name, seconds / 2));
      const rates = await interleave(Object.keys(apis), rounds, measure);
      rows.push([
        title,
        whole(size),
        whole(median(rates.plain)),
        whole(median(rates.deletes)),
        ratio(rates.deletes, rates.plain),
      ]);
    }
  }
  await apiPool.end();
  printTable('A tenth of deletes', ['Target', 'Records', 'Upserts, batches/s', 'With deletes', '× upserts'], rows);
}
