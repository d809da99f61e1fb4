import { createHash } from 'node:crypto';
import { createEtlClient } from 'etl-contract/client';
import { tableTarget } from 'etl-contract/postgres';
import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { gatewayTo } from '../support/gateway.js';
import { serve, times } from '../support/serve.js';

const BATCHES = 1_000;
const CALLERS = 50;
const SEED = 'exactly-once';

const db = useDatabase();

test('stores 1,000 batches once each while a third of the answers are lost after the commit', async () => {
  const table = await db.createTable();
  const server = await serve({ store: db.store, target: tableTarget({ table, jsonColumn: 'data' }) });

  // The draw depends on the batch and its try, and so not on the order in which requests arrive.
  const tries = new Map();
  const lost = [];
  const { baseUrl, requests } = await gatewayTo(server, async ({ body, forward, response }) => {
    const answer = await forward();
    if (answer.status !== 200) return answer;
    tries.set(body, (tries.get(body) ?? 0) + 1);
    const draw = createHash('sha256').update(`${SEED} ${body} ${tries.get(body)}`);
    if (draw.digest().readUInt32BE() % 3 !== 0) return answer;
    lost.push(body);
    response.destroy();
  });
  const client = createEtlClient({ baseUrl, headers: { 'x-tenant': 'tenant-a' } });

  // One call in 243 loses all five answers, and is resumed with the key on its error.
  const store = (records, key) =>
    client.process(records, { key }).catch((error) => {
      if (error.action !== 'backoff') throw error;
      return store(records, error.key);
    });
  const waiting = times(BATCHES, (batch) => times(3, (record) => ({ id: `${batch}-${record}` })));
  let replays = 0;
  await Promise.all(
    times(CALLERS, async () => {
      for (let records = waiting.pop(); records; records = waiting.pop()) {
        const { ids, replayed } = await store(records);
        expect(ids).toEqual(records.map(({ id }) => id));
        if (replayed) replays++;
      }
    }),
  );

  expect(lost.length / requests.length).toBeCloseTo(1 / 3, 1);
  expect(replays).toBe(new Set(lost).size);
  expect(await db.count(table)).toBe(3 * BATCHES);
  expect(await db.count(`(SELECT DISTINCT data FROM ${table}) AS records`)).toBe(3 * BATCHES);
}, 180_000);
