// What a job takes on from the process and the database around it, and what it must not.
import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { createEtlApi, drainJobs, memoryStore, receipt, runJob, startWorker } from 'etl-contract';
import { pgliteStore, postgresStore } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test } from 'vitest';
import { storeKinds } from '../support/any-store.js';
import { engines, hasPostgres, uniqueName, useDatabase } from '../support/database.js';
import { NO_POLLING, submitEach, useJobServers } from '../support/jobs.js';
import { newKey, serve, times } from '../support/serve.js';

describe.each(storeKinds)('the async context of a job on %s', (kind) => {
  const start = useJobServers(kind);
  const storage = new AsyncLocalStorage();

  /** The target notes its context, and then enters another, which no later job may see. */
  async function setUp(options) {
    const seen = [];
    const note = () => storage.enterWith(`job ${seen.push(storage.getStore())}`);
    const { api } = await storage.run('creation', () => start(note, options));
    const submit = (n) =>
      storage.run(`request ${n}`, () => api.submitJob([{ id: 'a' }], { principal: `p${n % 5}`, key: newKey() }));
    return { api, seen, submitAll: () => Promise.all(times(20, submit)) };
  }

  test('is that in which its worker was started, whichever request wakes it', async () => {
    const { api, seen, submitAll } = await setUp();
    const worker = storage.run('worker', () => startWorker(api, NO_POLLING));
    onTestFinished(() => worker.stop());
    await submitAll();
    await expect.poll(() => seen).toHaveLength(20);
    expect(new Set(seen)).toEqual(new Set(['worker']));
  });

  test('is that of the call of drainJobs or runJob', async () => {
    const { api, seen, submitAll } = await setUp();
    const [{ jobRecordId }] = await submitAll();
    await storage.run('runJob', () => runJob(api, jobRecordId));
    await storage.run('drainJobs', () => drainJobs(api));
    expect([seen.length, ...new Set(seen)]).toEqual([20, 'runJob', 'drainJobs']);
  });

  test('is that in which the API was made, where onJobDue runs it', async () => {
    const runs = [];
    const { api, seen, submitAll } = await setUp({ onJobDue: (id) => void runs.push(runJob(api, id)) });
    await submitAll();
    for (const run of runs) await run;
    expect([seen.length, ...new Set(seen)]).toEqual([20, 'creation']);
  });
});

describe.each(engines)("what a job's target sets for its transaction on %s", (engine) => {
  const db = useDatabase(engine);
  const storeOn = engine === 'pglite' ? pgliteStore : postgresStore;

  test.each([
    'SET LOCAL ROLE stranger',
    // PGlite cannot undo the first, and has neither of the others.
    ...(engine === 'postgres'
      ? [
          'SET LOCAL SESSION AUTHORIZATION stranger',
          'SET LOCAL standard_conforming_strings = off',
          `SET LOCAL client_encoding = 'EUC_JP'`,
        ]
      : []),
    'SET TRANSACTION READ ONLY',
    'SET LOCAL ROLE stranger; SET LOCAL transaction_read_only = on',
    `SET LOCAL search_path = ''`,
    `SET LOCAL client_encoding = 'LATIN1'`,
    'SET LOCAL session_replication_role = replica',
    `SET LOCAL DateStyle = 'German'; SET LOCAL IntervalStyle = sql_standard; SET LOCAL bytea_output = escape`,
    'SET LOCAL backslash_quote = off; SET LOCAL array_nulls = off',
  ])('breaks neither that job nor the next: %s', async (sql) => {
    const [role, table] = [uniqueName('etl_role'), await db.createTable('n serial, id text')];
    await db.query(`CREATE ROLE ${role}`);
    onTestFinished(() => db.query(`DROP ROLE ${role}`));
    async function target([{ id }], { tx }) {
      await tx.query(`INSERT INTO ${table} (id) VALUES ($1)`, [id]);
      await tx.query(sql.replace('stranger', role));
      // This ends the claim, so the last job depends on the reminder that the store then leaves.
      if (id === 'c') await sleep(110);
      if (id === 'b') throw new Error('broken');
      return id === 'a' ? receipt({ text: `ß\\'😀` }) : undefined;
    }
    // A store of its own has not met such a target yet.
    const server = await serve({ store: storeOn(db.client), target });
    const ids = await submitEach(server, 'abcd');
    expect(await drainJobs(server.api)).toEqual({ succeeded: 3, failed: 1, retrying: 0 });
    expect((await db.query(`SELECT id FROM ${table} ORDER BY n`)).map(({ id }) => id)).toEqual([...'acd']);
    const results = await Promise.all(ids.map(async (id) => (await server.api.getJob(id)).result));
    expect(results).toEqual([{ text: `ß\\'😀` }, undefined, undefined, undefined]);
  });
});

describe('two APIs of one name', () => {
  const startOn = (store, options) => {
    const api = createEtlApi({ name: 'orders', store, target() {}, onError() {}, ...options });
    const worker = startWorker(api, NO_POLLING);
    onTestFinished(() => worker.stop());
    return { api, worker };
  };

  test('cannot both have a worker on one store, though one API may have several', async () => {
    const store = memoryStore();
    const { api, worker } = startOn(store);
    const second = startWorker(api);
    await worker.stop();
    expect(() => startOn({ ...store }, { basePath: '/other' })).toThrow(/also named "orders".*the other's jobs/);
    await second.stop();
    expect(() => [startOn(store), startOn(store, { name: 'other' }), startOn(memoryStore())]).not.toThrow();
  });

  describe.each(engines)('on %s', (engine) => {
    const db = useDatabase(engine);
    const storeOn = engine === 'pglite' ? pgliteStore : postgresStore;

    test('are told apart by their database and schema, not by the store object', () => {
      startOn(db.store);
      expect(() => startOn(storeOn(db.client))).toThrow(TypeError);
      expect(() => startOn(storeOn(db.client, { schema: 'other' }))).not.toThrow();
    });
  });

  describe.runIf(hasPostgres)('on two databases', () => {
    const dbs = times(2, () => useDatabase('postgres'));
    test('may both have a worker', () => expect(() => dbs.map((db) => startOn(db.store))).not.toThrow());
  });
});
