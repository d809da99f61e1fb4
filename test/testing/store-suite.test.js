import { readFileSync } from 'node:fs';
import { memoryStore } from 'etl-contract';
import { postgresStore } from 'etl-contract/postgres';
import { storeSuite } from 'etl-contract/testing';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { findProgram, startPgBouncer } from '../support/cluster.js';
import { administer, hasPostgres, uniqueName, useDatabase } from '../support/database.js';

function runSuite(harness, checks) {
  for (const check of checks)
    test(`${check.id}: ${check.title}`, ({ expect }) => expect(check.run(harness())).resolves.toBeUndefined());
}

const inMemory = (store) => ({ store, insert: (tx, value) => tx.insert([value]), committed: () => store.rows });

/** `connect` may give the store another way into the database. */
function runSqlSuite(engine, { connect, checks }) {
  const db = useDatabase(engine);
  let harness;
  let pool;
  beforeAll(async () => {
    const table = await db.createTable('value text');
    pool = connect && new pg.Pool(await connect(db, table));
    harness = {
      store: pool ? postgresStore(pool) : db.store,
      insert: (tx, value) => tx.query(`INSERT INTO ${table} VALUES ($1)`, [value]),
      committed: async () => (await db.query(`SELECT value FROM ${table}`)).map((row) => row.value),
    };
    await harness.store.migrate();
  });
  afterAll(() => pool?.end());
  runSuite(() => harness, checks);
}

function runOnEachStore(checks) {
  describe('memory', () => runSuite(() => inMemory(memoryStore()), checks));

  describe.runIf(hasPostgres)('PostgreSQL', () => {
    describe('as it comes', () => runSqlSuite('postgres', { checks }));

    describe('with a pool in pipeline mode whose type parsers are its own', () => {
      const types = { getTypeParser: () => () => 'mangled' };
      runSqlSuite('postgres', { checks, connect: (db) => ({ connectionString: db.url, pipeline: true, types }) });
    });

    describe('with SERIALIZABLE as the default', () =>
      runSqlSuite('postgres', {
        checks,
        async connect(db) {
          await administer(`ALTER DATABASE ${db.name} SET default_transaction_isolation = serializable`);
          return { connectionString: db.url };
        },
      }));

    describe.runIf(findProgram('pgbouncer'))('behind PgBouncer in transaction mode', () => {
      let bouncer;
      afterAll(() => bouncer.remove());
      runSqlSuite('postgres', {
        checks,
        async connect(db) {
          bouncer = await startPgBouncer(db.url);
          return { connectionString: bouncer.url };
        },
      });
    });

    describe('under a role with only the documented grants', () => {
      const role = uniqueName('etl_role');
      afterAll(() => administer(`DROP ROLE ${role}`));
      runSqlSuite('postgres', {
        checks,
        async connect(db, table) {
          const [grants] = readFileSync('docs/operations.md', 'utf8').match(/^GRANT [^`]+/m);
          await db.query(`
          CREATE ROLE ${role} LOGIN PASSWORD '${role}';
          REVOKE ALL ON ALL FUNCTIONS IN SCHEMA etl_contract FROM PUBLIC;
          REVOKE TEMPORARY ON DATABASE ${db.name} FROM PUBLIC;
          ${grants.replaceAll('ingest_app', role).replaceAll('orders', table)}`);
          return { connectionString: Object.assign(new URL(db.url), { username: role, password: role }).href };
        },
      });
    });
  });
}

const waitsForLease = ({ id }) => ['job.recovery', 'job.exhaustion'].includes(id);
const quickChecks = storeSuite.filter((check) => !waitsForLease(check));
runOnEachStore(quickChecks);

describe('PGlite', () => runSqlSuite('pglite', { checks: quickChecks.filter((check) => !check.needsSessions) }));

// These checks spend seconds waiting for a lease to run out, so they all wait at the same time.
vi.setConfig({ maxConcurrency: 20 });
describe.concurrent('after a lease', () => runOnEachStore(storeSuite.filter(waitsForLease)));

describe('the suite catches a store that', () => {
  const faults = {
    'commits the key apart from the rows': [
      'write.rollback',
      (store) => async (key, work, deadline) => {
        const outcome = await store.once(key, async () => {}, deadline);
        if (outcome.mark === key.mark) await store.transact(work, deadline);
        return outcome;
      },
    ],
    'looks for the key without locking it': [
      'write.race',
      (store) => async (key, work, deadline) => {
        const found = await store.findKey(key.hash, deadline);
        if (found) return found;
        await store.transact(work, deadline);
        await new Promise((resolve) => setTimeout(resolve, 10));
        return store.once(key, async () => {}, deadline);
      },
    ],
    'forgets the result': [
      'write.result',
      (store) => async (key, work, deadline) => {
        let result;
        const dropResult = async (...args) => {
          result = await work(...args);
        };
        return { ...(await store.once(key, dropResult, deadline)), result };
      },
    ],
  };

  test.each(Object.entries(faults))('%s', async (_, [id, faultyWrite]) => {
    const store = memoryStore();
    const check = storeSuite.find((each) => each.id === id);
    await expect(check.run(inMemory({ ...store, once: faultyWrite(store) }))).rejects.toHaveProperty(
      'name',
      'AssertionError',
    );
  });

  test('commits a dry run', async () => {
    const store = memoryStore();
    const check = storeSuite.find((each) => each.id === 'write.dry-run');
    await expect(check.run(inMemory({ ...store, dryRun: store.transact }))).rejects.toThrow('committed rows');
  });
});

describe('the suite catches a job store that', () => {
  const withRequest = (name, changes) => (jobs) => ({
    [name]: (request, deadline) => jobs[name]({ ...request, ...changes }, deadline),
  });
  const withClaim = (change) => (jobs) => ({
    claimJobs: (...args) => jobs.claimJobs(...args).then((claim) => claim && { ...claim, ...change(claim) }),
  });
  const faults = {
    'never exhausts crashes': ['job.exhaustion', withRequest('pollJobs', { maxCrashes: Infinity })],
    'has a crash limit of its own': ['job.exhaustion', withRequest('pollJobs', { maxCrashes: 3 })],
    'lets a job pass one that waits': ['job.order', withRequest('claimJobs', { isOrdered: false })],
    "runs a principal's jobs side by side": ['job.order-race', withRequest('claimJobs', { isOrdered: false })],
    'keeps order when it is not asked to': ['job.no-order', withRequest('claimJobs', { isOrdered: true })],
    'gives a crashed job to a busy process': ['job.recovery', withRequest('claimJobs', { isAlone: true })],
    'requeues an overtaken job': ['job.overtaken', withRequest('requeueJobs', { evenIfOvertaken: true })],
    'prunes FAILED jobs unasked': ['prune.failed', withRequest('pruneJobs', { failed: true })],
    'has no limit for loads': [
      'load.limit',
      ({ loads }) => ({
        loads: { ...loads, addPart: (part, limits) => loads.addPart(part, { ...limits, maxBytes: Infinity }) },
      }),
    ],
    'runs a superseded snapshot': [
      'load.superseded',
      ({ loads }) => ({ loads: { ...loads, openLoad: async () => async () => undefined } }),
    ],
    'grants every lease': ['job.recovery-lease', () => ({ leaseRecovery: async () => true })],
    'takes the oldest job of any principal': [
      'job.turns',
      (jobs) => ({
        async claimJobs(request, deadline) {
          const pending = await jobs.listJobs({ api: request.api, status: 'PENDING', limit: 99 }, deadline);
          return jobs.claimJobs({ ...request, jobId: pending.at(-1).id }, deadline);
        },
      }),
    ],
    "forgets a job's result": [
      'job.result',
      withClaim((claim) => ({
        complete: (work, deadline) => claim.complete((...args) => work(...args).then(() => undefined), deadline),
      })),
    ],
    'gives up a claim when its work is refused': [
      'job.complete-again',
      withClaim((claim) => ({
        complete: (...args) =>
          claim
            .complete(...args)
            .catch((error) => claim.release({ kind: 'hand_back' }).then(() => Promise.reject(error))),
      })),
    ],
  };

  test.each(Object.entries(faults))('%s', async (_, [id, plant]) => {
    const store = memoryStore();
    const faulty = { ...store, jobs: { ...store.jobs, ...plant(store.jobs) } };
    const check = storeSuite.find((each) => each.id === id);
    await expect(check.run(inMemory(faulty))).rejects.toHaveProperty('name', 'AssertionError');
  });
});
