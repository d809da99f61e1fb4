import { receipt } from 'etl-contract';
import { createEtlClient } from 'etl-contract/client';
import { expect, test } from 'vitest';
import { dropAnswer, gatewayTo } from '../support/gateway.js';
import { serve } from '../support/serve.js';

const RECORDS = [{ id: 'a' }, {}, { id: 'b' }];

async function start(api, handle) {
  const server = await serve(api);
  const { baseUrl } = await gatewayTo(server, handle);
  return { rows: server.rows, client: createEtlClient({ baseUrl, headers: { 'x-tenant': 'a' } }) };
}

test('dryRun and load tell what would happen, also after a lost answer, and store nothing', async () => {
  // This target's `deleted` counts something else than records, so the load leaves it out.
  const target = (records, { tx }) => tx.insert(records) ?? receipt({ inserted: records.length, deleted: 9 });
  const { client, rows } = await start({ dryRun: true, target }, (request) =>
    request.number === 1 ? dropAnswer(request) : request.forward(),
  );
  const rejected = [{ index: 1 }];
  expect(await client.dryRun(RECORDS)).toMatchObject({ ids: ['a', 'b'], rejected, result: { inserted: 2 } });
  const result = await client.load(RECORDS, { dryRun: true, batchSize: 2 });
  expect(result).toMatchObject({ total: 3, accepted: 2, inserted: 2, rejected });
  expect([result.deleted, rows]).toEqual([undefined, []]);
});

test('both fail on a server without the route', async () => {
  const { client, rows } = await start();
  const failure = { status: 404, action: 'never', message: expect.stringContaining('needs the option dryRun') };
  await expect(client.dryRun(RECORDS)).rejects.toMatchObject(failure);
  await expect(client.load(RECORDS, { label: 'a', dryRun: true })).rejects.toMatchObject(failure);
  expect(rows).toEqual([]);
});
