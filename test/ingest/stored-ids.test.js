import { gzipSync } from 'node:zlib';
import { receipt } from 'etl-contract';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { storeKinds, useStores } from '../support/any-store.js';
import { useDatabase } from '../support/database.js';
import { newKey, serve, times } from '../support/serve.js';

const SKIP = '/process?onInvalid=skip';
const target = () => receipt({});

describe.each(storeKinds)('a replay on %s', (kind) => {
  const newStore = useStores(kind);
  const body =
    '\uFEFF[{"n":1.0,"id":"é\\""}, 7, {"id":"b","n":12345678901234567890},{"id":"x\\n","n":"\\n"},{"\\u006e":"😀","id":"c"}]';

  test.each([
    [undefined, ['é"', 'b', 'c']],
    ['n', ['1', '12345678901234567890', '😀']],
    [false, ['0', '2', '3', '4']],
    [({ id }) => `<${id}>`, ['<é">', '<b>', '<c>']],
  ])('is the same to the byte after the options have changed (%#)', async (recordId, ids) => {
    const shared = { name: newKey(), store: (await newStore()).store, target };
    const key = newKey();
    const first = await (await serve({ ...shared, recordId })).post(SKIP, body, { key });
    expect(first.json.ids).toEqual(ids);

    for (const options of [
      { recordId },
      { recordId: 'other' },
      { recordId: false, maxBatchRecords: 1 },
      { schema: { required: ['other'] } },
      { schema: z.object({ other: z.string() }) },
    ]) {
      const { post } = await serve({ ...shared, ...options });
      const again = await post(SKIP, gzipSync(body), { key, headers: { 'content-encoding': 'gzip' } });
      expect([again.text, again.replayed]).toEqual([first.text, 'true']);
      expect((await post(SKIP, '[', { key })).headers['stored-record-count']).toBe('5');
    }
  });

  test.each([undefined, ({ id }) => id])(
    'counts batches of no record and of one that was skipped (%#)',
    async (recordId) => {
      const { post } = await serve({ store: (await newStore()).store, target, recordId });
      for (const batch of [[], [{}], [{}, {}]]) {
        const key = newKey();
        await post(SKIP, batch, { key });
        expect((await post(SKIP, '[1]', { key })).headers['stored-record-count']).toBe(String(batch.length));
      }
    },
  );
});

describe('the row of a key', () => {
  const db = useDatabase();

  test.each([undefined, 'id', false])('does not grow with its batch under recordId %s', async (recordId) => {
    const { api, process } = await serve({ store: db.store, target, recordId });
    const [batch, key] = [times(1000, () => ({ id: newKey() })), newKey()];
    const expected = batch.map(({ id }, index) => `Processed: ${recordId === false ? index : id}`).join('\n');
    expect([(await process(batch, { key })).text, (await process(batch, { key })).text]).toEqual([expected, expected]);
    const [{ size }] = await db.query(`SELECT length(k::text) AS size FROM etl_contract.keys k WHERE api = $1`, [
      api.settings.name,
    ]);
    expect(size).toBeLessThan(1000);
  });
});
