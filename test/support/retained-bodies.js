// A program for `node --expose-gc --no-opt`. It serves batches with only V8's quick garbage collections in between, and
// prints how many bytes of buffers are left for each. Without --no-opt, the result would depend on when code is compiled.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { createEtlApi } from 'etl-contract';
import { nodeHandler } from 'etl-contract/node';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import pg from 'pg';

const [url, table, kind] = process.argv.slice(2);
const [ROUNDS, AT_ONCE] = [10, 12];
const body = Buffer.from(JSON.stringify([{ id: 'a', pad: 'x'.repeat(100_000) }]));

const pool = new pg.Pool({ connectionString: url });
const targets = {
  tableTarget: tableTarget({ table, columns: ['id', 'pad'] }),
  'hand-written': ([{ id, pad }], { tx }) =>
    tx.query(`INSERT INTO ${table} VALUES ($1, md5($2::bytea))`, [id, Buffer.from(pad)]),
  'hand-written, with json': (_, { tx, json }) => tx.query(`INSERT INTO ${table} VALUES ('a', md5($1))`, [json]),
};
const api = createEtlApi({ name: table, store: postgresStore(pool), target: targets[kind] });
const server = createServer(nodeHandler(api, { principal: () => 'tenant-a' })).listen(0, '127.0.0.1');
await once(server, 'listening');

async function post() {
  const address = `http://127.0.0.1:${server.address().port}/api/etl/process`;
  const sent = request(address, { method: 'POST', headers: { 'idempotency-key': randomUUID() } }).end(body);
  const [response] = await once(sent, 'response');
  if (response.statusCode !== 200) throw new Error(`The answer was ${response.statusCode}`);
  await once(response.resume(), 'end');
}

/** Gives the bytes of buffers that each round has added. */
async function growthOfRounds(atOnce) {
  const growths = [];
  for (let round = 0; round < ROUNDS; round++) {
    const before = process.memoryUsage().arrayBuffers;
    await Promise.all(Array.from({ length: atOnce }, post));
    await sleep(10);
    // A collection frees its buffers in the background, and the next one waits for that.
    gc({ type: 'minor' });
    gc({ type: 'minor' });
    growths.push(process.memoryUsage().arrayBuffers - before);
  }
  return growths;
}

// The busier start leaves all the spare buffers that the later rounds can need.
await growthOfRounds(3 * AT_ONCE);
gc();
gc();
// On a busy machine a round may outlast two collections, which then keep its bodies. A leak shows in every round.
const median = (await growthOfRounds(AT_ONCE)).sort((a, b) => a - b)[ROUNDS / 2];
console.log(Math.round(median / AT_ONCE));
process.exit();
