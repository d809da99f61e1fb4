import { postgresStore } from 'etl-contract/postgres';
import { expect, test } from 'vitest';
import { newKey, serve } from '../support/serve.js';

test('a pool that throws while a lost connection is given back fails only the request', async () => {
  const thrown = new Error('A listener of the host has failed');
  const client = {
    query: (batch) => queueMicrotask(() => batch.callback(new Error('Connection terminated unexpectedly'))),
    release() {
      throw thrown;
    },
    on() {},
    off() {},
  };
  const { process, reports } = await serve({ store: postgresStore({ connect: async () => client }), timeoutMs: 1000 });
  expect((await process([{ id: 'a' }], { key: newKey() })).status).toBe(500);
  expect(reports).toHaveLength(1);
});
