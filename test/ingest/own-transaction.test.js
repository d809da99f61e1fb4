// Hosts keep the tenant in pool hooks, settings, triggers and AsyncLocalStorage. No batch may meet another's.
import { AsyncLocalStorage } from 'node:async_hooks';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { createEtlApi, receipt, runJob, TransientError } from 'etl-contract';
import { nodeHandler } from 'etl-contract/node';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasPostgres, uniqueName, useDatabase } from '../support/database.js';
import { listen } from '../support/hosts.js';
import { newKey, serve, times } from '../support/serve.js';

const tenants = new AsyncLocalStorage();

/** Serves each request in the context of its tenant, and gives a function that posts a record named after that. */
async function serveInContext(options) {
  const handle = nodeHandler(createEtlApi({ name: newKey(), ...options }), { principal: () => tenants.getStore() });
  const server = createServer((request, response) =>
    tenants.run(request.headers['x-tenant'], handle, request, response),
  );
  const { origin, close } = await listen(server);
  onTestFinished(close);
  return async (tenant, more) => {
    const headers = { 'x-tenant': tenant, 'idempotency-key': newKey() };
    const body = JSON.stringify([{ id: tenant, ...more }]);
    return (await fetch(`${origin}/api/etl/process`, { method: 'POST', headers, body })).status;
  };
}

describe.runIf(hasPostgres)('on PostgreSQL', () => {
  const db = useDatabase('postgres');

  test('each batch has a transaction of its own, on a connection that was checked out for its tenant', async () => {
    const table = await db.createTable(`tenant text DEFAULT current_setting('app.tenant'), data jsonb`);
    const pool = db.newPool();
    async function connect() {
      const client = await pool.connect();
      await client.query(`SELECT set_config('app.tenant', $1, false)`, [tenants.getStore()]);
      return client;
    }
    const post = await serveInContext({
      store: postgresStore({ connect }),
      target: tableTarget({ table, jsonColumn: 'data' }),
    });
    for (let round = 0; round < 10; round++) await Promise.all(times(32, (n) => post(`t${n % 8}`)));
    const [row] = await db.query(`SELECT count(*) FILTER (WHERE tenant = data ->> 'id')::int AS right,
      count(DISTINCT xmin::text)::int AS transactions FROM ${table}`);
    expect(row).toEqual({ right: 320, transactions: 320 });
  });

  test('a deferred trigger sees the settings of its own batch', async () => {
    const [table, seen] = [await db.createTable(), await db.createTable('id text, tenant text')];
    await db.query(`
      CREATE FUNCTION remember() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM set_config('app.tenant', NEW.data ->> 'id', true); RETURN NEW; END $$;
      CREATE FUNCTION recall() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO ${seen} VALUES (NEW.data ->> 'id', current_setting('app.tenant')); RETURN NULL; END $$;
      CREATE TRIGGER remember BEFORE INSERT ON ${table} FOR EACH ROW EXECUTE FUNCTION remember();
      CREATE CONSTRAINT TRIGGER recall AFTER INSERT ON ${table} INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION recall()`);
    const post = await serveInContext({ store: db.store, target: tableTarget({ table, jsonColumn: 'data' }) });
    for (let round = 0; round < 5; round++) await Promise.all(times(16, (n) => post(`t${n}`)));
    expect(await db.count(`${seen} WHERE id = tenant`)).toBe(80);
  });

  test('a request keeps its context through every queue and retry, up to its target and onError', async () => {
    const seen = [];
    const look = (place, tenant) => seen.push([place, tenant === tenants.getStore()]);
    const post = await serveInContext({
      store: postgresStore(db.newPool({ max: 2 })),
      maxConcurrentRequests: 4,
      retry: { baseDelayMs: 1 },
      transform: (record) => look('transform', record.id) && record,
      async target([{ id }], { tx, attempt }) {
        await tx.query('SELECT 1').then(() => sleep(1));
        look('target', id);
        throw attempt === 1 ? new TransientError(id) : new Error(id);
      },
      onError: ({ cause }) => look('onError', cause.message),
    });
    await Promise.all(times(20, (n) => post(`t${n}`, { pad: 'x'.repeat(n * 10_000) })));
    const count = (place) => seen.filter(([at, isOwn]) => at === place && isOwn).length;
    expect(['transform', 'target', 'onError'].map(count)).toEqual([20, 40, 20]);
  });

  test.each([
    'SET LOCAL ROLE :role',
    'SET LOCAL SESSION AUTHORIZATION :role',
    'SET TRANSACTION READ ONLY',
    `SET LOCAL client_encoding = 'LATIN1'`,
    `SET LOCAL search_path = ''`,
    `SET LOCAL bytea_output = 'escape'; SET LOCAL DateStyle = 'German'`,
  ])('a target that runs %s keeps its receipt, and its check lets the job be stored', async (setting) => {
    const [role, table] = [uniqueName('etl_role'), await db.createTable()];
    await db.query(`CREATE ROLE ${role}`);
    onTestFinished(() => db.query(`DROP ROLE ${role}`));
    const check = (_, { tx }) => tx.query(setting.replace(':role', role));
    const write = async (records, context) => {
      await context.tx.query(`INSERT INTO ${table} DEFAULT VALUES`);
      await check(records, context);
      return receipt({ text: 'ß 😀' });
    };
    const pool = db.newPool({ max: 1 });
    const { post, submit } = await serve({ store: postgresStore(pool), target: Object.assign(write, { check }) });
    const key = newKey();
    for (const replayed of ['false', 'true']) {
      const answer = await post('/process?receipt=true', [{ id: 'é' }], { key });
      expect(answer).toMatchObject({ replayed, json: { ids: ['é'], result: { text: 'ß 😀' } } });
    }
    await submit([{ id: 'é' }]);
    expect(await db.count(table)).toBe(1);
    expect((await pool.query(`SELECT current_user = session_user AND session_user <> '${role}' AS own`)).rows).toEqual([
      { own: true },
    ]);
  });

  test('a target that makes its transaction read-only is called twice only for the first request', async () => {
    let calls = 0;
    const target = (_, { tx }) => tx.query('SET TRANSACTION READ ONLY').then(() => receipt({ call: ++calls }));
    const { post } = await serve({ store: postgresStore(db.newPool()), target });
    const send = async () => (await post('/process?receipt=true', [{ id: 'a' }], { key: newKey() })).json.result.call;
    expect([await send(), await send(), await send()]).toEqual([2, 3, 4]);
  });

  test.each(['statement_timeout', 'lock_timeout'])(
    'a short %s of the target does not fail a job whose row is locked for a moment',
    async (setting) => {
      const rival = await db.newPool().connect();
      onTestFinished(() => rival.release());
      let unlocked;
      async function target(_, { tx, jobId }) {
        await rival.query(`BEGIN; SELECT FROM etl_contract.jobs WHERE id = '${jobId}' FOR UPDATE`);
        await tx.query(`SET LOCAL ${setting} = '50ms'`);
        unlocked = sleep(200).then(() => rival.query('COMMIT'));
      }
      const api = createEtlApi({ name: newKey(), store: postgresStore(db.newPool()), target, onError() {} });
      const { jobRecordId } = await api.submitJob([{ id: 'a' }], { principal: 'a', key: newKey() });
      expect(await runJob(api, jobRecordId).finally(() => unlocked)).toBe('succeeded');
    },
  );

  test('a deferred trigger runs under the role that the target took', async () => {
    const [role, table, seen] = [uniqueName('etl_role'), await db.createTable(), await db.createTable('who text')];
    await db.query(`CREATE ROLE ${role}; GRANT INSERT ON ${table}, ${seen} TO ${role};
      CREATE FUNCTION who() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO ${seen} VALUES (current_user); RETURN NULL; END $$;
      CREATE CONSTRAINT TRIGGER who AFTER INSERT ON ${table} INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION who()`);
    onTestFinished(() => db.query(`DROP OWNED BY ${role}; DROP ROLE ${role}`));
    const target = (_, { tx }) =>
      tx.query(`SET LOCAL ROLE ${role}; INSERT INTO ${table} DEFAULT VALUES`).then(() => receipt({}));
    await (await serve({ store: db.store, target })).process([], { key: newKey() });
    expect(await db.query(`SELECT who FROM ${seen}`)).toEqual([{ who: role }]);
  });
});
