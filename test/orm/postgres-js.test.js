import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { receipt } from 'etl-contract';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasPostgres } from '../support/database.js';
import { useOrm } from '../support/orms.js';
import { newKey, serve } from '../support/serve.js';
import { serveTable } from '../support/tables.js';

const ONE = [{ id: 'a' }];
const series = (tx) => tx`SELECT n FROM generate_series(1, 3) n`;
const numbersIn = (rows) => rows.map(({ n }) => n);

async function collect(feed) {
  const rows = [];
  await feed((some) => void rows.push(...[some].flat()));
  return numbersIn(rows);
}

/** Each gives [1, 2, 3]. */
const ways = {
  await: async (tx) => numbersIn(await series(tx)),
  catch: async (tx) => numbersIn(await series(tx).catch((error) => Promise.reject(error))),
  finally: async (tx) => numbersIn(await series(tx).finally(() => {})),
  execute: async (tx) => numbersIn(await series(tx).execute()),
  values: async (tx) => (await series(tx).values()).flat(),
  forEach: (tx) => collect((add) => series(tx).forEach(add)),
  'a cursor with a callback': (tx) => collect((add) => series(tx).cursor(2, add)),
  'a cursor in a loop': (tx) =>
    collect(async (add) => {
      for await (const rows of series(tx).cursor(2)) add(rows);
    }),
  async 'a cursor that is left early'(tx) {
    for await (const rows of tx`SELECT n FROM generate_series(1, 9) n`.cursor(3)) return numbersIn(rows);
  },
  readable: async (tx) => (await text(await tx`COPY (${series(tx)}) TO STDOUT`.readable())).match(/\d/g).map(Number),
  async writable(tx) {
    await tx`CREATE TEMP TABLE copied (n int) ON COMMIT DROP`;
    await pipeline(Readable.from(['1\n2\n3\n']), await tx`COPY copied FROM STDIN`.writable());
    return numbersIn(await tx`TABLE copied`);
  },
  batch: async (tx) => numbersIn((await tx.batch([tx`SELECT 0`, series(tx)]))[1]),
  join: async (tx) => numbersIn(await tx`UNION ALL`.join([1, 2, 3].map((n) => tx`SELECT ${n}::int AS n`))),
  'a savepoint': async (tx) => numbersIn(await tx.savepoint(series)),
  notify: (tx) => tx.notify('news', 'text').then(() => [1, 2, 3]),
};

describe.runIf(hasPostgres)('on postgres.js', () => {
  const orm = useOrm('postgres.js');
  const options = () => ({ store: orm.store, timeoutMs: 3000, retry: { attempts: 1 } });

  test.each(Object.entries(ways))('a query runs through %s, but not after its target', async (_, run) => {
    let kept;
    async function target(_, { tx }) {
      kept = tx;
      return receipt({ numbers: await run(tx) });
    }
    const { post } = await serve({ ...options(), target });
    const { json } = await post('/process?receipt=true', ONE, { key: newKey() });
    expect(json.result).toEqual({ numbers: [1, 2, 3] });
    await expect(run(kept)).rejects.toThrow('tx was used after its target had returned');
  });

  test('a connection keeps few prepared statements, however many tables it writes to', async () => {
    const client = orm.open(orm.db.url, 1);
    onTestFinished(() => client.end());
    const store = orm.storeOn(client);
    for (let n = 0; n < 90; n++) {
      const { write } = await serveTable(orm.db, 'id text', { columns: ['id'] }, { store });
      expect(await write(ONE, { key: newKey() })).toBe('1 0 0');
    }
    const prepared = await client`SELECT statement FROM pg_prepared_statements`;
    expect(prepared.length).toBeLessThan(70);
    expect(prepared.map(({ statement }) => statement)).toContainEqual(expect.stringContaining('add_key'));
  });

  test.each([
    ['a batch', (tx) => tx.batch([tx`SELECT 1`, tx`ROLLBACK`])],
    ['joined queries', (tx) => tx`;`.join([tx`SELECT 1`, tx`ROLLBACK`]).simple()],
    ['a list of fragments', (tx) => tx`${[tx`ROLLBACK`]}`],
  ])('a ROLLBACK in %s lets no later write through', async (_, rollBack) => {
    const customer = newKey();
    async function target(_, { tx }) {
      await rollBack(tx).catch(() => {});
      await orm.insert(tx, { id: newKey(), customer });
    }
    const { process } = await serve({ ...options(), target });
    expect((await process(ONE, { key: newKey() })).status).toBe(500);
    expect(await orm.db.count('shop_orders WHERE customer = $1', [customer])).toBe(0);
  });
});
