import { once } from 'node:events';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { receipt } from 'etl-contract';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { folderWith } from '../support/command.js';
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

const writeSql = (sql) => join(folderWith({ 'query.sql': sql }), 'query.sql');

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

describe.runIf(hasPostgres).each(['postgres.js', 'postgres.js 3'])('on %s', (name) => {
  const orm = useOrm(name);
  const existsInVersion = ([way]) => name !== 'postgres.js 3' || !/batch|join/.test(way);
  const options = () => ({ store: orm.store, timeoutMs: 3000, retry: { attempts: 1 } });

  test.each(Object.entries(ways).filter(existsInVersion))(
    'a query runs through %s, but not after its target',
    async (_, run) => {
      let kept;
      async function target(_, { tx }) {
        kept = tx;
        return receipt({ numbers: await run(tx) });
      }
      const { post } = await serve({ ...options(), target });
      const { json } = await post('/process?receipt=true', ONE, { key: newKey() });
      expect(json.result).toEqual({ numbers: [1, 2, 3] });
      await expect(run(kept)).rejects.toThrow('tx was used after its target had returned');
    },
  );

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

  test('a default keeps its meaning after PostgreSQL has read a prepared write anew under another date style', async () => {
    const client = orm.open(orm.db.url, 1);
    onTestFinished(() => client.end());
    const definition = `id text, day date DEFAULT '2026-02-01'`;
    const served = await serveTable(orm.db, definition, { columns: ['id', 'day'] }, { store: orm.storeOn(client) });
    async function writeUnder(...orders) {
      for (const order of orders) {
        await client.unsafe(`SET DateStyle = 'SQL, ${order}'`);
        // One record has `null` and the other has no member, so the statement must spell out the default.
        expect(await served.write([{ id: order }, { id: 'null', day: null }], { key: newKey() })).toBe('2 0 0');
      }
    }
    await writeUnder('DMY', 'DMY', 'DMY');
    await orm.db.query(`ANALYZE ${served.table}`);
    await writeUnder('MDY', 'DMY', 'DMY', 'DMY', 'DMY');
    const days = await orm.db.query(`SELECT DISTINCT day::text FROM ${served.table} WHERE id <> 'null'`);
    expect(days).toEqual([{ day: '2026-02-01' }]);
  });

  test.each(
    [
      ['a batch', (tx) => tx.batch([tx`SELECT 1`, tx`ROLLBACK`])],
      ['joined queries', (tx) => tx`;`.join([tx`SELECT 1`, tx`ROLLBACK`]).simple()],
      ['a list of fragments', (tx) => tx`${[tx`ROLLBACK`]}`],
      ['a fragment of the client', (tx) => tx`${orm.client`${orm.client.unsafe('ROLLBACK')}`}`],
      ['a batch of the client', (tx) => tx.batch([orm.client`ROLLBACK`])],
      ['a helper in a batch', (tx) => tx.batch([tx`${tx([tx`ROLLBACK`])}`])],
      ['a batch, behind a comment', (tx) => tx.batch([tx`SELECT 1 -- note`, tx`ROLLBACK`])],
      ['a member of a helper', (tx) => tx`SELECT ${tx({ a: tx`1; ROLLBACK; SELECT 1` })}`.simple()],
      ['a row of a helper', (tx) => tx`VALUES ${tx([[tx`1`], [tx`2); ROLLBACK; VALUES (3`]])}`.simple()],
      ['a file', (tx) => tx.file(writeSql('\uFEFFROLLBACK'))],
    ].filter(existsInVersion),
  )('a ROLLBACK in %s lets no later write through', async (_, rollBack) => {
    const customer = newKey();
    async function target(_, { tx }) {
      await rollBack(tx).catch(() => {});
      await orm.insert(tx, { id: newKey(), customer });
    }
    const { process } = await serve({ ...options(), target });
    expect((await process(ONE, { key: newKey() })).status).toBe(500);
    expect(await orm.db.count('shop_orders WHERE customer = $1', [customer])).toBe(0);
  });

  test('a file is run, and one that is missing fails as it would without the store', async () => {
    const file = writeSql('SELECT 1 AS n');
    async function target(_, { tx }) {
      const missing = await tx.file(`${file}.missing`).catch(({ code }) => code);
      return receipt({ missing, numbers: numbersIn(await tx.file(file)) });
    }
    const { post } = await serve({ ...options(), target });
    const { json } = await post('/process?receipt=true', ONE, { key: newKey() });
    expect(json.result).toEqual({ missing: 'ENOENT', numbers: [1] });
  });

  test.each([
    ['a stream', (query) => query.writable(), undefined],
    ['a stream, and gives a receipt,', (query) => query.writable(), receipt({})],
    ['a COPY for which it asked no stream', (query) => query, undefined],
  ])('a target that swallows the error of %s fails', async (_, open, value) => {
    const customer = newKey();
    async function target(_, { tx }) {
      await orm.insert(tx, { id: newKey(), customer });
      await tx`CREATE TEMP TABLE copied (n int) ON COMMIT DROP`;
      const stream = await open(tx.unsafe('COPY copied FROM STDIN'));
      stream.write('no number\n');
      await once(stream, 'error');
      return value;
    }
    const { process, post, submit, startWorker, waitFor, reports } = await serve({
      ...options(),
      target,
      dryRun: true,
    });
    const answers = [await process(ONE, { key: newKey() }), await process(ONE), await post('/process/dry-run', ONE)];
    expect(answers.map(({ status }) => status)).toEqual([500, 500, 500]);
    expect(reports.map(({ cause }) => cause.message)).toEqual(
      Array(3).fill(expect.stringMatching(/did not pass its error on/)),
    );
    startWorker();
    await waitFor(await submit(ONE), 'FAILED');
    expect(await orm.db.count('shop_orders WHERE customer = $1', [customer])).toBe(0);
  });

  test('a request without a key whose connection dies after its last query is known to have stored nothing', async () => {
    async function target(_, { tx }) {
      const [{ pid }] = await tx`SELECT pg_backend_pid() AS pid`;
      await orm.db.query('SELECT pg_terminate_backend($1)', [pid]);
    }
    const client = orm.open(orm.db.url, 2);
    onTestFinished(() => orm.close(client));
    const { process } = await serve({ ...options(), store: orm.storeOn(client), target });
    expect((await process(ONE)).status).toBe(503);
  });

  test.each([undefined, receipt({})])(
    'a request is tried again on the only connection, after that has died in a target that returns %j',
    async (value) => {
      async function target(_, { tx, attempt }) {
        const [{ pid }] = await tx`SELECT pg_backend_pid() AS pid`;
        if (attempt === 1) await orm.db.query('SELECT pg_terminate_backend($1)', [pid]);
        return value;
      }
      const client = orm.open(orm.db.url, 1, { backoff: 0 });
      onTestFinished(() => orm.close(client));
      const retry = { attempts: 5, baseDelayMs: 10 };
      const { process } = await serve({ store: orm.storeOn(client), target, retry, timeoutMs: 3000 });
      for (let n = 0; n < 5; n++) expect((await process(ONE, { key: newKey() })).status).toBe(200);
    },
  );

  test('a keyed request with one query takes 4 round trips', async () => {
    const client = orm.open(orm.db.url, 1);
    onTestFinished(() => client.end());
    const { process } = await serve({ store: orm.storeOn(client), target: (_, { tx }) => series(tx) });
    const write = async () => (await process(ONE, { key: newKey() })).status;
    await write();
    const send = vi.spyOn(Socket.prototype, 'write');
    onTestFinished(() => send.mockRestore());
    expect(await write()).toBe(200);
    const port = Number(new URL(orm.db.url).port);
    expect(send.mock.contexts.filter(({ remotePort }) => remotePort === port)).toHaveLength(4);
  });
});
