import { setTimeout as sleep } from 'node:timers/promises';
import { drizzle } from 'drizzle-orm/node-postgres';
import { drainJobs, EtlProblem, receipt, runJob, runOnce } from 'etl-contract';
import { drizzleStore } from 'etl-contract/drizzle';
import { kyselyStore } from 'etl-contract/kysely';
import { postgresStore } from 'etl-contract/postgres';
import { CamelCasePlugin, Kysely, PostgresDialect } from 'kysely';
import pg from 'pg';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { findProgram, freePort, startPgBouncer } from '../support/cluster.js';
import { hasPostgres, uniqueName } from '../support/database.js';
import { orms, POOL_SIZE, useOrm } from '../support/orms.js';
import { gate, newKey, serve, times } from '../support/serve.js';

const ONE = [{ id: 'a' }];

describe.runIf(hasPostgres).each(Object.keys(orms))('on %s', (name) => {
  const orm = useOrm(name);
  const { db } = orm;

  /** Serves a target that writes a row for each record, after `before`. */
  async function start({ before, ...options } = {}) {
    const customer = newKey();
    async function target(records, context) {
      await before?.(records, context);
      for (const _ of records) await orm.insert(context.tx, { id: newKey(), customer });
      return receipt({ count: records.length });
    }
    const server = await serve({ store: orm.store, target, ...options });
    return { ...server, rowCount: () => db.count('shop_orders WHERE customer = $1', [customer]) };
  }

  async function openAnother(url, max = POOL_SIZE) {
    const client = await orm.open(url, max);
    onTestFinished(() => orm.close(client));
    return client;
  }

  test('a key replays through postgresStore, with its receipt, and the other way round', async () => {
    const name = uniqueName('api');
    const [ours, plain] = [
      await start({ name }),
      await serve({ name, store: db.store, target: (_, { tx }) => tx.query('SELECT') }),
    ];
    for (const [first, second] of [
      [ours, plain],
      [plain, ours],
    ]) {
      const key = newKey();
      const written = await first.post('/process?receipt=true', ONE, { key });
      expect(written.status).toBe(200);
      expect(await second.post('/process?receipt=true', ONE, { key })).toMatchObject({
        replayed: 'true',
        text: written.text,
      });
    }
    expect(await ours.rowCount()).toBe(1);
  });

  test('runOnce runs its work once', async () => {
    const work = vi.fn(
      async (tx) => void (await orm.insert(tx, { id: newKey(), customer: 'once' })) ?? { text: '\ufeff€' },
    );
    const request = { scope: 'payments', shared: true, key: newKey(), input: {} };
    expect(await runOnce(orm.store, request, work)).toEqual({ result: { text: '\ufeff€' }, replayed: false });
    expect(await runOnce(orm.store, request, work)).toEqual({ result: { text: '\ufeff€' }, replayed: true });
    expect(await db.count(`shop_orders WHERE customer = 'once'`)).toBe(1);
  });

  test.each([
    ['a code that looks like a SQLSTATE', Object.assign(new Error('declined'), { code: '40001' }), 'SELECT 1'],
    ['no code, in place of the database’s', new Error('declined'), 'SELECT 1/0'],
  ])('runOnce passes on its work’s own error with %s', async (_, own, sql) => {
    const work = vi.fn((tx) => (async () => orm.raw(tx, sql))().finally(() => Promise.reject(own)));
    await expect(runOnce(orm.store, { scope: 'payments', shared: true, key: newKey(), input: {} }, work)).rejects.toBe(
      own,
    );
    expect(work).toHaveBeenCalledOnce();
  });

  test('the transaction is READ COMMITTED, whatever the default', async () => {
    const url = `${db.url}?options=${encodeURIComponent('-c default_transaction_isolation=serializable')}`;
    const check = `DO 'BEGIN ASSERT current_setting(''default_transaction_isolation'') = ''serializable'';
      ASSERT current_setting(''transaction_isolation'') = ''read committed''; END'`;
    const { process } = await start({
      store: orm.storeOn(await openAnother(url)),
      before: (_, { tx }) => orm.raw(tx, check),
    });
    for (const _ of times(3, String)) expect((await process(ONE, { key: newKey() })).status).toBe(200);
  });

  test('a job goes on without a record whose query has failed', async () => {
    const { post, startWorker, waitFor, rowCount } = await start({
      async before(records, { tx }) {
        if (records.length < 3) return;
        await orm.insert(tx, { id: newKey(), customer: 'undone' });
        await (async () => orm.raw(tx, 'SELECT 1/0'))().catch(() => {
          throw new EtlProblem('etl_invalid_record', { errors: [{ pointer: '/1', rule: 'unwanted' }] });
        });
      },
    });
    const { json } = await post('/jobs?onInvalid=skip', [{ id: 'a' }, { id: 'b' }, { id: 'c' }], { key: newKey() });
    startWorker();
    await waitFor(json.jobRecordId, 'SUCCEEDED');
    expect([await rowCount(), await db.count(`shop_orders WHERE customer = 'undone'`)]).toEqual([2, 0]);
  });

  describe.each([
    ['directly', (tx, write) => write(tx)],
    ['in a nested transaction', (tx, write) => orm.nest(tx, write)],
  ])('a target that refuses one record while it writes the others %s', (_, within) => {
    const records = times(4, (n) => ({ id: `r${n}` }));

    /** The writes of the first call go on until the second call has begun, which waits for them to end. */
    async function startRefusing() {
      const customer = newKey();
      const [firstHasWritten, secondHasBegun] = [gate(), gate()];
      const calls = [];
      async function target(given, { tx }) {
        const isFirst = calls.length === 0;
        async function write(scope) {
          for (const { id } of given.filter((record) => record.id !== 'r1')) {
            await orm.insert(scope, { id: `${id} ${newKey()}`, customer });
            firstHasWritten.open();
            await secondHasBegun.opened;
          }
        }
        async function refuse() {
          await firstHasWritten.opened;
          throw new EtlProblem('etl_invalid_record', { errors: [{ pointer: '/1', rule: 'unwanted' }] });
        }
        if (!isFirst) {
          await orm.insert(tx, { id: `begun ${newKey()}`, customer });
          secondHasBegun.open();
          await calls[0].written.catch(() => {});
        }
        const written = within(tx, write);
        calls.push({ tx, written });
        await Promise.all([written, isFirst && refuse()]);
      }
      const server = await serve({ store: orm.store, target });
      const ids = `SELECT split_part(id, ' ', 1) AS id FROM shop_orders WHERE customer = $1 ORDER BY 1`;
      return { ...server, calls, stored: async () => (await db.query(ids, [customer])).map(({ id }) => id) };
    }

    test('stores them once from a request', async () => {
      const { post, stored } = await startRefusing();
      expect((await post('/process?onInvalid=skip', records, { key: newKey() })).json.rejected).toEqual([{ index: 1 }]);
      expect(await stored()).toEqual(['begun', 'r0', 'r2', 'r3']);
    });

    test('stores them once from a job, whose calls each have a tx of their own', async () => {
      const { post, startWorker, waitFor, stored, calls } = await startRefusing();
      const { json } = await post('/jobs?onInvalid=skip', records, { key: newKey() });
      startWorker();
      await waitFor(json.jobRecordId, 'SUCCEEDED');
      expect(await stored()).toEqual(['begun', 'r0', 'r2', 'r3']);
      expect(new Set(calls.map(({ tx }) => tx)).size).toBe(2);
    });
  });

  /** Serves a job whose target calls `beforeRefusal` and then refuses the first of its two records. */
  async function startRefusingJob(beforeRefusal, beforeWrite = () => {}) {
    const server = await start({
      jobCancellation: true,
      async before(records, { jobId }) {
        if (records.length === 1) return beforeWrite(jobId);
        await beforeRefusal(jobId);
        throw new EtlProblem('etl_invalid_record', { errors: [{ pointer: '/0', rule: 'unwanted' }] });
      },
    });
    const { json } = await server.post('/jobs?onInvalid=skip', [{ id: 'a' }, { id: 'b' }], { key: newKey() });
    return { ...server, id: json.jobRecordId };
  }

  test('a job that goes on without a record is not taken for a crashed one', async () => {
    const endLease = (id) => db.query(`UPDATE etl_contract.jobs SET due_at = now() WHERE id = $1`, [id]);
    const seen = [];
    const { api, id, rowCount } = await startRefusingJob(endLease, async () => {
      seen.push(await db.count('etl_contract.jobs WHERE id = $1 AND due_at > now()', [id]));
      await endLease(id);
      seen.push(await drainJobs(api).then(() => db.count('etl_contract.jobs WHERE id = $1 AND crashes = 0', [id])));
    });
    expect(await runJob(api, id)).toBe('succeeded');
    expect([seen, await rowCount()]).toEqual([[1, 1], 1]);
  });

  test('a job that was cancelled during one call of its target gets no other', async () => {
    const second = vi.fn();
    const { api, id, post, rowCount } = await startRefusingJob(() => post(`/jobs/${id}/cancellation`), second);
    expect(await runJob(api, id)).toBe('skipped');
    expect([second.mock.calls.length, await rowCount()]).toEqual([0, 0]);
  });

  test('a request whose time runs out while the application holds every connection leaves none taken', async () => {
    const client = await openAnother(db.url, 1);
    const [held, letGo] = [gate(), gate()];
    const holding = orm.transaction(client, () => held.open() ?? letGo.opened);
    await held.opened;
    const store = orm.storeOn(client);
    const hasty = await start({ store, timeoutMs: 100 });
    expect((await hasty.process(ONE, { key: newKey() })).status).toBe(503);
    letGo.open();
    await holding;
    expect((await (await start({ store })).process(ONE, { key: newKey() })).status).toBe(200);
    expect(await hasty.rowCount()).toBe(0);
  });

  test.runIf(findProgram('pgbouncer'))('batches are stored once behind PgBouncer in transaction mode', async () => {
    const bouncer = await startPgBouncer(db.url);
    onTestFinished(() => bouncer.remove());
    const client = await orm.open(bouncer.url, POOL_SIZE, { prepare: false });
    onTestFinished(() => orm.close(client));
    const { process, rowCount } = await start({ store: orm.storeOn(client) });
    const keys = times(20, newKey);
    for (const replayed of ['false', 'true']) {
      const answers = await Promise.all(keys.map((key) => process(ONE, { key })));
      expect(answers.map((answer) => answer.replayed)).toEqual(keys.map(() => replayed));
    }
    expect(await rowCount()).toBe(20);
  });

  test('a store that was not migrated says so, and migrates', async () => {
    const store = orm.storeOn(orm.client, { schema: uniqueName('s') });
    const { process, reports } = await start({ store });
    expect((await process(ONE, { key: newKey() })).status).toBe(500);
    expect(reports[0].cause.message).toContain('Call store.migrate()');
    await Promise.all([store.migrate(), store.migrate()]);
    expect((await process(ONE, { key: newKey() })).status).toBe(200);
  });

  test.skipIf(name === 'TypeORM')('a database that is down is a 503', async () => {
    const client = await openAnother(`postgres://nobody@127.0.0.1:${await freePort()}/none`);
    const { process } = await start({ store: orm.storeOn(client), retry: { attempts: 1 }, timeoutMs: 2000 });
    expect((await process(ONE, { key: newKey() })).status).toBe(503);
  });

  test('stores on one client share one pool, of the true size', async () => {
    const client = await openAnother(db.url, 7);
    const [one, other] = ['a', 'b'].map((schema) => orm.storeOn(client, { schema }));
    expect(one.pool).toEqual({ size: 7 });
    expect(other.pool).toBe(one.pool);
  });

  test('refuses a transaction, anything else that is no client, and an unknown option', async () => {
    await orm.transaction(orm.client, async (tx) => {
      for (const wrong of [tx, db.client, {}])
        expect(() => orm.storeOn(wrong)).toThrow(/Store: the first argument must be/);
    });
    expect(() => orm.storeOn(orm.client, { shema: 'a' })).toThrow('unknown option "shema"');
  });

  test('a target that writes past tx fails each batch, and its developer is told why', async () => {
    const around = async ({ tx }, run) => (await orm.raw(tx, 'SELECT 1')) && run();
    await (await start({ around })).process(ONE);
    const target = async () => await orm.insert(orm.client.manager ?? orm.client, { id: newKey(), customer: 'past' });
    const { process, reports } = await serve({ store: orm.store, around, target });
    expect((await process([])).status).toBe(200);
    for (const _ of times(2, String)) expect((await process(ONE)).code).toBe('etl_internal_error');
    expect(reports.map(({ cause }) => cause.message)).toEqual(
      times(2, () => expect.stringContaining('without using tx')),
    );
  });

  if (name === 'Prisma') {
    test('Prisma’s own limit of 5 seconds does not apply', async () => {
      // Prisma sets its timer when the transaction begins. The clock is moved on by less than the store's own limit.
      vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true });
      onTestFinished(() => void vi.useRealTimers());
      const { process } = await start({ before: () => vi.advanceTimersByTimeAsync(5200), retry: { attempts: 1 } });
      expect((await process(ONE, { key: newKey() })).status).toBe(200);
    });

    test('a nested write that is under way at the deadline is undone whole', async () => {
      await db.query(`CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
        CREATE TRIGGER linger BEFORE INSERT ON shop_orders FOR EACH ROW WHEN (NEW.id = 'slow') EXECUTE FUNCTION linger();
        ALTER TABLE shop_line_items DROP CONSTRAINT shop_line_items_order_id_fkey`);
      const over = gate();
      async function target(_, { tx }) {
        await sleep(700);
        const data = { id: 'slow', customer: 'c', lines: { create: [{ sku: 's', quantity: 1 }] } };
        await tx.order.create({ data }).finally(over.open);
      }
      const { process } = await serve({ store: orm.store, target, timeoutMs: 2500 });
      const blocker = await db.client.connect();
      await blocker.query('SELECT pg_advisory_lock(1)');
      expect((await process(ONE, { key: newKey() })).status).toBe(503);
      blocker.release(true);
      await over.opened;
      expect(await db.count('shop_line_items')).toBe(0);
    });

    test('the default log has the SQLSTATE that Prisma hides', async () => {
      const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
      onTestFinished(() => logged.mockRestore());
      const { process } = await start({ before: (_, { tx }) => orm.raw(tx, 'TABLE missing'), onError: undefined });
      await process(ONE);
      expect(logged.mock.calls.join()).toContain('sqlstate=42P01: a table does not exist');
    });

    test('tx has the client’s extensions', async () => {
      const extended = orm.client.$extends({ client: { $answer: () => 42 } });
      const target = (_, { tx }) => tx.order.count().then(() => receipt({ answer: tx.$answer() }));
      const { post } = await serve({ store: orm.storeOn(extended), target });
      expect((await post('/process?receipt=true', ONE)).json.result).toEqual({ answer: 42 });
    });
  }

  if (name === 'TypeORM') {
    test('a subscriber may write before the commit', async () => {
      const dataSource = await openAnother(db.url);
      const beforeTransactionCommit = ({ manager }) => orm.insert(manager, { id: newKey(), customer: 'audit' });
      dataSource.subscribers.push({ beforeTransactionCommit });
      const { process, rowCount } = await start({ store: orm.storeOn(dataSource) });
      expect((await process(ONE, { key: newKey() })).status).toBe(200);
      expect([await rowCount(), await db.count(`shop_orders WHERE customer = 'audit'`)]).toEqual([1, 1]);
    });

    test('a subscriber may set something when the transaction starts, and write after the commit', async () => {
      const dataSource = await openAnother(db.url);
      const seen = [];
      dataSource.subscribers.push({
        afterTransactionStart: ({ manager }) => manager.query(`SET LOCAL app.tenant = 'acme'`),
        async afterTransactionCommit({ manager }) {
          seen.push(await rowCount());
          await orm.insert(manager, { id: newKey(), customer: 'afterwards' });
        },
      });
      const before = async (_, { tx }) =>
        seen.push(...(await tx.query(`SELECT current_setting('app.tenant') AS tenant`)));
      const { process, rowCount } = await start({ store: orm.storeOn(dataSource), before });
      expect((await process(ONE, { key: newKey() })).status).toBe(200);
      expect([seen, await db.count(`shop_orders WHERE customer = 'afterwards'`)]).toEqual([[{ tenant: 'acme' }, 1], 1]);
    });

    test('a target that releases its query runner leaves no transaction open in the pool', async () => {
      const { process, rowCount } = await start({
        before: (_, { tx }) => tx.queryRunner.release(),
        retry: { attempts: 1 },
      });
      expect((await process(ONE, { key: newKey() })).status).toBe(503);
      const open = await db.count(`pg_stat_activity WHERE datname = $1 AND state LIKE 'idle in%'`, [db.name]);
      expect([await rowCount(), open]).toEqual([0, 0]);
    });
  }

  if (name === 'Kysely') {
    test('it needs the pool', () => {
      for (const options of [undefined, {}, { poolSize: 4 }])
        expect(() => kyselyStore(orm.client, options)).toThrow('the option "pool" is required');
    });

    test('a query counts as a use of tx only if it is sent', async () => {
      const insert = (tx) => tx.insertInto('shop_orders').values({ id: newKey(), customer: 'counted' });
      const statusOf = async (write) =>
        (await (await serve({ store: orm.store, target: (_, { tx }) => write(tx) })).process(ONE)).status;
      expect(await statusOf((tx) => insert(tx).compile())).toBe(500);
      expect(await statusOf((tx) => insert(tx.withoutPlugins()).execute())).toBe(200);
    });

    test('tx without its plugins is still refused after the target has returned', async () => {
      const kept = [];
      const { process } = await start({ before: (_, { tx }) => kept.push(tx.withoutPlugins()) });
      expect((await process(ONE)).status).toBe(200);
      const late = kept[0].insertInto('shop_orders').values({ id: newKey(), customer: 'late' });
      await expect(late.execute()).rejects.toThrow('Transaction is already committed');
      expect(await db.count(`shop_orders WHERE customer = 'late'`)).toBe(0);
    });

    test('a busy process survives that the server hangs up at the deadline, and its one connection is replaced', async () => {
      const store = orm.storeOn(await openAnother(db.url, 1));
      const before = () => sleep(1).then(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600));
      const busy = await start({ store, before, timeoutMs: 500 });
      expect((await busy.process(ONE, { key: newKey() })).status).toBe(503);
      expect((await (await start({ store })).process(ONE, { key: newKey() })).status).toBe(200);
      expect(await busy.rowCount()).toBe(0);
    });

    test('a dialect that hides its connections stores a batch once, and no batch whose target hides a failure', async () => {
      const pool = db.newPool();
      const dialect = new PostgresDialect({ pool });
      const driver = dialect.createDriver();
      const acquire = driver.acquireConnection.bind(driver);
      const release = driver.releaseConnection.bind(driver);
      driver.acquireConnection = () =>
        acquire().then((inner) => ({ inner, executeQuery: (query) => inner.executeQuery(query) }));
      driver.releaseConnection = ({ inner }) => release(inner);
      dialect.createDriver = () => driver;
      const store = kyselyStore(new Kysely({ dialect, plugins: [new CamelCasePlugin()] }), { pool });
      const before = ([{ id }], { tx }) => id === 'bad' && orm.raw(tx, 'SELECT 1/0').catch(() => {});
      const { process, rowCount } = await start({ store, before });
      const key = newKey();
      for (const replayed of ['false', 'true']) expect(await process(ONE, { key })).toMatchObject({ replayed });
      expect([(await process([{ id: 'bad' }])).status, await rowCount()]).toEqual([500, 1]);
    });

    test('a pool that is not Kysely’s is never written through', async () => {
      const pool = db.newPool();
      const { process, rowCount } = await start({ store: kyselyStore(await openAnother(db.url), { pool }) });
      expect([(await process(ONE, { key: newKey() })).status, await rowCount(), pool.totalCount]).toEqual([200, 1, 0]);
    });
  }

  if (name === 'Knex') {
    test('the promise of the transaction resolves only once the batch is committed', async () => {
      let counted;
      const { process, rowCount } = await start({
        before(_, { tx }) {
          counted = tx.executionPromise.then(() => rowCount());
        },
      });
      expect([(await process(ONE, { key: newKey() })).status, await counted]).toEqual([200, 1]);
    });

    test('the report of a refused query does not hold its values', async () => {
      const { process, reports } = await start({ before: (_, { tx }) => tx.raw('COMMIT /* ? */', ['secret']) });
      expect((await process(ONE)).status).toBe(500);
      expect(reports[0].cause.message).toMatch(/^A target may not begin/);
    });

    test('a failure that the guard has not seen fails the batch at its COMMIT', async () => {
      async function target(_, { tx }) {
        await orm.insert(tx, { id: newKey(), customer: 'unseen' });
        const connection = await tx.client.acquireConnection();
        await new Promise((done) => connection.query(new pg.Query('SELECT 1/0'), done));
      }
      const { process } = await serve({ store: orm.store, target });
      for (const key of [newKey(), undefined]) expect((await process(ONE, { key })).code).toBe('etl_target_failure');
      expect(await db.count(`shop_orders WHERE customer = 'unseen'`)).toBe(0);
    });
  }

  if (name === 'Drizzle') {
    test('it shares its pool with postgresStore, and refuses a single connection', () => {
      expect(orm.store.pool).toBe(postgresStore(orm.client.$client).pool);
      expect(() => drizzleStore(drizzle(new pg.Client(db.url)))).toThrow('for a pg Pool');
    });
  }
});
