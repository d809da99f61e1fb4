import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { interleave, median, printTable, whole } from './figures.js';
import { startServer } from './processes.js';
import { ordersJson } from './records.js';

const LIMITS = { maxPayloadBytes: 67_108_864, maxBatchRecords: 100_000 };

/** Each record has order lines too, since 100,000 records of 400 bytes would not fill 64 MiB. */
function largestBatch() {
  const lines = JSON.parse(ordersJson(3)).map(({ sku, description, quantity, unit_price }) => ({
    sku,
    description,
    quantity,
    unit_price,
  }));
  const records = JSON.parse(ordersJson(LIMITS.maxBatchRecords)).map((order) => ({ ...order, lines }));
  let size = 1;
  const fitting = records.filter((record) => {
    size += Buffer.byteLength(JSON.stringify(record)) + 1;
    return size <= LIMITS.maxPayloadBytes;
  });
  return { body: Buffer.from(JSON.stringify(fitting)), count: fitting.length };
}

export async function benchMemory({ pool, databaseUrl, rounds }) {
  const { body, count } = largestBatch();
  const contenders = ['ours', 'ours, hand-written target', 'the same, reading its records'];
  const peaks = await interleave(contenders, rounds, async (contender) => {
    await pool.query('TRUNCATE orders');
    const server = await startServer({ contender, databaseUrl, options: LIMITS });
    await (
      await fetch(`${server.url}/process`, { method: 'POST', body, headers: { 'idempotency-key': randomUUID() } })
    ).text();
    const { peakBytes } = await server.ask('usage').finally(server.stop);
    assert.equal(Number((await pool.query('SELECT count(*) FROM orders')).rows[0].count), count);
    return peakBytes;
  });
  printTable(
    `One batch of ${whole(body.length)} bytes in ${whole(count)} records`,
    ['Contender', 'Peak of the whole process, MiB', '× the payload'],
    Object.entries(peaks).map(([name, bytes]) => [
      name,
      whole(median(bytes) / 2 ** 20),
      (median(bytes) / body.length).toFixed(1),
    ]),
  );
}
