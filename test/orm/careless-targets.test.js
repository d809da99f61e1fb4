import { describe, expect, test } from 'vitest';
import { hasPostgres } from '../support/database.js';
import { orms, POOL_SIZE, useOrm } from '../support/orms.js';
import { gate, newKey, serve, times } from '../support/serve.js';

const ONE = [{ id: 'a' }];
const NOTHING = { rows: 0, keys: 0 };
const ignore = () => {};
const raise = (state) => `DO 'BEGIN RAISE SQLSTATE ''${state}''; END'`;
const fail = () => Promise.reject(new Error('a bug'));

describe.runIf(hasPostgres).each(Object.keys(orms))('on %s', (name) => {
  const orm = useOrm(name);
  const { db } = orm;

  /** Serves `script` as a target. Its `write` and `raw` go through `tx`, unless they are given another. */
  async function start(script, options) {
    const customer = newKey();
    const target = (_, context) =>
      script({
        ...context,
        write: async (tx = context.tx) => await orm.insert(tx, { id: newKey(), customer }),
        raw: async (statement, tx = context.tx) => await orm.raw(tx, statement),
        insertSql: `INSERT INTO shop_orders VALUES (gen_random_uuid(), '${customer}')`,
      });
    const server = await serve({ store: orm.store, target, retry: { baseDelayMs: 1 }, ...options });
    async function state() {
      await expect
        .poll(() => db.count(`pg_stat_activity WHERE datname = $1 AND state LIKE 'idle in%'`, [db.name]))
        .toBe(0);
      return {
        rows: await db.count('shop_orders WHERE customer = $1', [customer]),
        keys: await db.count('etl_contract.keys WHERE api = $1 AND NOT names_job', [server.api.settings.name]),
      };
    }
    return { ...server, state };
  }

  const endsAndWritesOn = (end) => async (context) => {
    await (async () => end(context))().catch(ignore);
    await context.write().catch(ignore);
  };

  const careless = [
    ['throws', fail],
    ['swallows an error', ({ raw }) => raw('SELECT 1/0').catch(ignore)],
    ['swallows an error and writes on', ({ raw, write }) => raw('SELECT 1/0').catch(() => write())],
    ['throws after a nested transaction', ({ tx, write }) => orm.nest(tx, write).then(fail)],
    ['commits and throws', ({ raw }) => raw('COMMIT').then(fail)],
    ...['COMMIT', '/* - */ end', 'COMMIT AND CHAIN', 'ROLLBACK', 'abort', "PREPARE TRANSACTION 'x'"].map((end) => [
      `sends ${end} and writes on`,
      endsAndWritesOn(({ raw }) => raw(end)),
    ]),
    ['rolls back and writes in one query', ({ raw, insertSql }) => raw(`ROLLBACK; ${insertSql}`).catch(ignore)],
    [
      'rolls back and begins anew',
      ({ raw, write }) =>
        raw('ROLLBACK')
          .catch(ignore)
          .then(() => raw('BEGIN'))
          .then(() => write()),
    ],
    ...Object.entries(orms[name].ownWays)
      // Drizzle's only throws, so to catch it is to change one's mind.
      .map(([way, end]) => [
        `calls ${way}`,
        name.startsWith('Drizzle') ? ({ tx }) => end(tx) : endsAndWritesOn(({ tx }) => end(tx)),
      ]),
    ...(orms[name].commitUnseen ? [['commits beneath the ORM', ({ tx }) => orm.commitUnseen(tx).catch(ignore)]] : []),
    [
      'does not await its writes',
      ({ write }) =>
        void write()
          .then(() => write())
          .catch(ignore),
    ],
    [
      'leaves a write behind many promises',
      ({ write }) => {
        let waiting = Promise.resolve();
        for (let n = 0; n < 500; n++) waiting = waiting.then(ignore);
        waiting.then(() => write()).catch(ignore);
      },
    ],
  ];

  describe.each(careless)('a target that writes and then %s', (what, script) => {
    const afterWrite = (context) => context.write().then(() => script(context));

    test('stores nothing of a request', async () => {
      const { process, state } = await start(afterWrite);
      expect((await process(ONE, { key: newKey() })).status).toBe(500);
      expect((await process(ONE)).status).toBe(500);
      expect(await state()).toEqual(NOTHING);
    });

    // A job differs only in how its transaction is opened and closed, so one target of each kind will do.
    if (!/throws|swallows|ROLLBACK and|beneath|await/.test(what)) return;
    test('stores nothing of a job', async () => {
      const { submit, startWorker, waitFor, state } = await start(afterWrite);
      const id = await submit(ONE);
      startWorker();
      await waitFor(id, 'FAILED');
      expect(await state()).toEqual(NOTHING);
    });
  });

  test('a target that commits is told why it may not', async () => {
    const { process, reports } = await start(({ raw }) => raw('COMMIT'));
    await process(ONE);
    expect(reports[0].cause.message).toMatch(/may not begin, commit or roll back/);
  });

  test('a nested transaction commits with the batch, and one that fails is undone alone', async () => {
    const { process, state } = await start(async ({ tx, write, raw }) => {
      await orm.nest(tx, write);
      await orm.nest(tx, (nested) => write(nested).then(() => raw('SELECT 1/0', nested))).catch(ignore);
      await write();
    });
    expect((await process(ONE, { key: newKey() })).status).toBe(200);
    expect(await state()).toEqual({ rows: 2, keys: 1 });
  });

  test('a constraint that fails at the commit is a failure', async () => {
    const table = await db.createTable('n int UNIQUE DEFERRABLE INITIALLY DEFERRED');
    const { process, state } = await start(({ write, raw }) =>
      write().then(() => raw(`INSERT INTO ${table} VALUES (1), (1)`)),
    );
    expect((await process(ONE, { key: newKey() })).code).toBe('etl_target_failure');
    expect(await state()).toEqual(NOTHING);
  });

  test('tx takes no query once its batch has committed', async () => {
    let late;
    const { process, state } = await start(({ write }) => {
      late = write;
      return write();
    });
    expect((await process(ONE, { key: newKey() })).status).toBe(200);
    await expect(late()).rejects.toThrow();
    expect(await state()).toEqual({ rows: 1, keys: 1 });
  });

  const kill = () =>
    db.query(
      `SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = $1 AND state LIKE 'idle in%'`,
      [db.name],
    );

  test.each([
    ['meets a deadlock', ({ raw }) => raw(raise('40P01'))],
    ['meets a serialization failure', ({ raw }) => raw(raise('40001'))],
    ['swallows a deadlock', ({ raw }) => raw(raise('40P01')).catch(ignore)],
    ['loses its connection in a query', ({ raw }) => raw('SELECT pg_terminate_backend(pg_backend_pid())')],
    ['loses its connection between two queries', ({ write }) => kill().then(() => write())],
    ['loses its connection and hides that', ({ write }) => kill().then(() => write().catch(ignore))],
    ['loses its connection at its end', kill],
  ])('a target that %s runs again, and its batch is stored once', async (_, trouble) => {
    const { process, state } = await start(async (context) => {
      await context.write();
      if (context.attempt === 1) await trouble(context);
    });
    const key = newKey();
    // The server may need a moment to let go of the key.
    await expect.poll(async () => (await process(ONE, { key })).status).toBe(200);
    expect(await state()).toEqual({ rows: 1, keys: 1 });
  });

  test('after all that, every connection of the pool still serves', async () => {
    const allIn = gate();
    let count = 0;
    const { process, state } = await start(async ({ write }) => {
      await write();
      if (++count === POOL_SIZE) allIn.open();
      await allIn.opened;
    });
    const answers = await Promise.all(times(POOL_SIZE, (n) => process(ONE, { key: newKey(), tenant: `tenant-${n}` })));
    expect(answers.map(({ status }) => status)).toEqual(times(POOL_SIZE, () => 200));
    expect(await state()).toEqual({ rows: POOL_SIZE, keys: POOL_SIZE });
  });
});
