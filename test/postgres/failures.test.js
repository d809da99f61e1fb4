import { setTimeout as sleep } from 'node:timers/promises';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { EtlProblem, receipt } from 'etl-contract';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { engines, hasPostgres, useDatabase } from '../support/database.js';
import { gate, newKey, serve, times } from '../support/serve.js';

const ONE = [{ id: 'a' }];
const raise = (state) => `DO $$ BEGIN RAISE SQLSTATE '${state}'; END $$`;

/** Serves `script` as a target. It gets `tx` and a function that writes one row. */
async function start(db, script, options) {
  const table = await db.createTable('n serial, data text');
  const insert = `INSERT INTO ${table} DEFAULT VALUES`;
  const target = vi.fn((records, context) =>
    script({ ...context, records, insert, write: () => context.tx.query(insert) }),
  );
  const server = await serve({ store: db.store, target, retry: { baseDelayMs: 1 }, ...options });
  const state = async () => ({
    rows: await db.count(table),
    keys: await db.count('etl_contract.keys WHERE api = $1', [server.api.settings.name]),
  });
  return { ...server, table, target, state };
}

describe.each(engines)('on %s', (engine) => {
  const db = useDatabase(engine);

  describe('a careless target stores nothing when it', () => {
    test.each([
      ['catches its own SQL error', 'etl_target_failure', ({ tx }) => tx.query('SELECT 1/0').catch(() => {})],
      ['catches it and goes on', 'etl_target_failure', ({ tx, write }) => tx.query('SELECT 1/0').catch(write)],
      [
        'catches it and throws its own',
        'etl_target_failure',
        ({ tx }) => tx.query('SELECT 1/0').catch(() => JSON.parse('{')),
      ],
      [
        'catches an error of the driver',
        'etl_internal_error',
        ({ tx }) => tx.query('SELECT $1::text', [{ n: 1n }]).catch(() => {}),
      ],
      ['commits and then fails', 'etl_internal_error', ({ tx }) => tx.query('COMMIT').then(() => JSON.parse('{'))],
      [
        'ends behind comments and then fails',
        'etl_internal_error',
        ({ tx }) => tx.query({ text: '/* a /* b */ */ -- c\n end work;' }).then(() => JSON.parse('{')),
      ],
      ['rolls back and returns', 'etl_target_failure', ({ tx }) => tx.query('ROLLBACK')],
      ['rolls back and writes on', 'etl_internal_error', ({ tx, write }) => tx.query('abort').then(write)],
      [
        'hides a COMMIT among statements',
        'etl_target_failure',
        ({ tx, insert }) => tx.query(`SELECT '--', $a$'$a$, E'\\''; COMMIT; ${insert}`).catch(() => {}),
      ],
      ['prepares the transaction', 'etl_internal_error', ({ tx }) => tx.query("PREPARE TRANSACTION 'x'")],
      [
        'asks for another isolation level',
        'etl_internal_error',
        ({ tx }) => tx.query('BEGIN ISOLATION LEVEL SERIALIZABLE'),
      ],
      ['does not await a query', 'etl_internal_error', ({ write }) => void [write(), write()]],
      ['leaves a BEGIN open', 'etl_internal_error', ({ tx }) => tx.query('BEGIN')],
      [
        'fails after a Drizzle transaction',
        'etl_internal_error',
        ({ tx, insert }) =>
          drizzle(tx)
            .transaction((inner) => inner.execute(sql.raw(insert)))
            .then(() => JSON.parse('{')),
      ],
      [
        'swallows the rollback of a Drizzle transaction',
        'etl_target_failure',
        ({ tx }) =>
          drizzle(tx)
            .transaction(async (inner) => inner.rollback())
            .catch(() => {}),
      ],
    ])('%s', async (_, code, misbehave) => {
      const { process, state } = await start(db, (context) => context.write().then(() => misbehave(context)));
      for (const key of [newKey(), undefined]) expect((await process(ONE, { key })).code).toBe(code);
      expect(await state()).toEqual({ rows: 0, keys: 0 });
    });
  });

  test('a careful target may use savepoints, callbacks, parallel queries and the word commit', async () => {
    const { process, state } = await start(db, async ({ tx, write, insert }) => {
      await tx.query('SAVEPOINT s');
      await tx.query('SELECT 1/0').catch(() => tx.query('ROLLBACK TO SAVEPOINT s'));
      await Promise.all([write(), write(), new Promise((done) => tx.query(insert, done))]);
      await tx.query(
        `SELECT '; COMMIT' AS "; end", CASE WHEN true THEN 1 END; DO $$ BEGIN NULL; END $$; -- ; ROLLBACK`,
      );
      await drizzle(tx).transaction((inner) => inner.execute(sql.raw(insert)));
    });
    expect((await process(ONE, { key: newKey() })).status).toBe(200);
    expect(await state()).toEqual({ rows: 4, keys: 1 });
  });

  test('tx takes exact numbers and bytes as parameters', async () => {
    let row;
    const { process } = await start(db, async ({ tx, records, json }) => {
      const text = `SELECT $1::numeric::text, $2::text::jsonb #>> '{0,n}'`;
      [row] = (await tx.query({ text, values: [records[0].n, Buffer.from(json)], rowMode: 'array' })).rows;
    });
    await process('[{"id":"a","n":1533947986218845197}]');
    expect(row).toEqual(['1533947986218845197', '1533947986218845197']);
  });

  test('a tx that has ended cannot touch the next request', async () => {
    let earlier;
    let lateError;
    const { process, state } = await start(db, async ({ write }) => {
      await earlier?.().catch((error) => {
        lateError = error;
      });
      earlier = write;
      return receipt({});
    });
    await process(ONE);
    expect((await process(ONE)).status).toBe(200);
    expect([lateError.message, (await state()).rows]).toEqual([
      expect.stringMatching(/after its target had returned/),
      0,
    ]);
  });

  test.each([
    ['as it is', ({ tx }) => tx.query(raise('40P01'))],
    ['wrapped by Drizzle', ({ tx }) => drizzle(tx).transaction((inner) => inner.execute(sql.raw(raise('40001'))))],
    ['swallowed', ({ tx }) => tx.query(raise('55P03')).catch(() => {})],
    ['from another pool, wrapped', () => Promise.reject({ original: new Error('Connection terminated unexpectedly') })],
  ])('a transient failure %s runs the whole transaction again, on fresh records', async (_, fail) => {
    const seen = [];
    const { process, state } = await start(db, async (context) => {
      seen.push(context.records.pop().id);
      await context.write();
      if (seen.length < 3) await fail(context);
    });
    expect((await process(ONE, { key: newKey() })).replayed).toBe('false');
    expect([seen, await state()]).toEqual([['a', 'a', 'a'], { rows: 1, keys: 1 }]);
  });

  test.each([
    ['etl_target_unavailable', 3, ({ tx }) => tx.query(raise('53300'))],
    ['etl_target_failure', 1, ({ tx }) => tx.query(raise('23505'))],
    ['etl_target_failure', 1, ({ tx }) => tx.query('SELECT $1::text, $2::text', ['one'])],
    ['etl_internal_error', 1, () => Promise.reject(Object.assign(new Error('own socket'), { code: 'EPIPE' }))],
    [
      'etl_invalid_record',
      1,
      ({ tx }) =>
        tx.query(raise('40001')).catch((cause) => Promise.reject(new EtlProblem('etl_invalid_record', { cause }))),
    ],
  ])('answers %s after %i tries', async (code, tries, script) => {
    const { process, target, reports } = await start(db, script);
    const answer = await process(ONE);
    expect([answer.code, target.mock.calls.length]).toEqual([code, tries]);
    expect(reports).toMatchObject([
      { errorCode: code, correlationId: answer.headers['correlation-id'], cause: expect.any(Error) },
    ]);
  });

  test('a constraint that fails at COMMIT is a plain failure', async () => {
    const table = await db.createTable('data jsonb UNIQUE DEFERRABLE INITIALLY DEFERRED');
    const { process, reports } = await serve({
      store: db.store,
      target: (_, { tx, json }) => tx.query(`INSERT INTO ${table} SELECT jsonb_array_elements($1)`, [json]),
    });
    for (const key of [newKey(), undefined]) await process([...ONE, ...ONE], { key });
    expect(reports.map(({ errorCode, cause }) => [errorCode, cause.code])).toEqual(
      times(2, () => ['etl_target_failure', '23505']),
    );
  });

  test('a target that never returns gets its signal, a 503 and no rows, and the key works again', async () => {
    const signals = [];
    const script = ({ write, signal }) => write().then(() => signals.push(signal) === 1 && new Promise(() => {}));
    const { process, state } = await start(db, script, { timeoutMs: 500 });
    const key = newKey();
    expect([(await process(ONE, { key })).status, signals[0].aborted]).toEqual([503, true]);
    expect((await process(ONE, { key })).replayed).toBe('false');
    expect(await state()).toEqual({ rows: 1, keys: 1 });
  });

  test('the default log explains a missing table', async () => {
    const log = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => log.mockRestore());
    const target = tableTarget({ table: 'missing', jsonColumn: 'data' });
    await (await serve({ store: db.store, target, onError: undefined })).process(ONE);
    expect(log.mock.calls.join()).toContain('a table does not exist');
  });

  test('the default log names the cause, and holds no key, principal or payload', async () => {
    const log = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => log.mockRestore());
    const script = ({ tx, records }) => drizzle(tx).execute(sql`SELECT ${records[0].v}::integer`);
    const { process } = await start(db, script, { onError: undefined });
    await process([{}]);
    const { headers } = await process([{ id: 'a', v: 'secret\n    at secret (secret.js:1:1)' }], {
      key: 'secret-key-0123456789',
      tenant: 'secret',
    });
    expect(log).toHaveBeenCalledOnce();
    const [text] = log.mock.calls[0];
    for (const part of [headers['correlation-id'], 'DrizzleQueryError', '22P02', '\n    at '])
      expect(text).toContain(part);
    expect(text).not.toContain('secret');
  });
});

describe.runIf(hasPostgres)('with several connections', () => {
  const db = useDatabase('postgres');

  test.each(['idle', 'in a statement'])(
    'a backend that is terminated while the target is %s stores the batch once',
    async (when) => {
      for (const key of [newKey(), undefined]) {
        let tries = 0;
        const { process, state } = await start(
          db,
          async ({ tx, write }) => {
            await write();
            if (++tries > 1) return;
            const [{ pid }] = (await tx.query('SELECT pg_backend_pid() AS pid')).rows;
            const busy = when === 'idle' ? sleep(200) : tx.query('SELECT pg_sleep(10)');
            await Promise.all([busy, db.query('SELECT pg_terminate_backend($1)', [pid])]);
          },
          { retry: { attempts: 10 } },
        );
        expect((await process(ONE, { key })).status).toBe(200);
        expect([tries, (await state()).rows]).toEqual([2, 1]);
      }
    },
  );

  test('idle connections that die do no harm', async () => {
    const store = postgresStore(db.newPool({ application_name: 'doomed' }));
    const { process } = await start(db, ({ write }) => write(), { store });
    await process(ONE);
    await db.query(`SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'doomed'`);
    expect((await process(ONE)).status).toBe(200);
  });

  test('a pool of one connection finishes ten keys at once', async () => {
    const store = postgresStore(db.newPool({ max: 1 }));
    const { process, state } = await start(db, ({ write }) => sleep(20).then(write), { store });
    const answers = await Promise.all(times(10, () => process(ONE, { key: newKey() })));
    expect([answers.map((answer) => answer.status), await state()]).toEqual([
      times(10, () => 200),
      { rows: 10, keys: 10 },
    ]);
  });

  test('a key that waits for a locked table gives 409 at once, here on a full pool and on another replica', async () => {
    const table = await db.createTable();
    const options = { name: newKey(), target: tableTarget({ table, jsonColumn: 'data' }) };
    const here = await serve({ ...options, store: postgresStore(db.newPool({ max: 1 })) });
    const there = await serve({ ...options, store: db.store });
    const locker = await db.client.connect();
    await locker.query(`BEGIN; LOCK TABLE ${table}`);
    const key = newKey();
    const first = here.process(ONE, { key });
    await expect.poll(() => db.count('pg_locks WHERE relation = $1::regclass AND NOT granted', [table])).toBe(1);
    const rivals = [await here.process(ONE, { key }), await there.process(ONE, { key })];
    await locker.query('COMMIT').finally(() => locker.release());
    expect([...rivals, await first].map((answer) => answer.status)).toEqual([409, 409, 200]);
  });

  test('replays on several replicas never meet a 409', async () => {
    const options = { name: newKey(), target: () => receipt({}) };
    const replicas = await Promise.all(times(4, () => serve({ ...options, store: postgresStore(db.newPool()) })));
    const key = newKey();
    await replicas[0].process(ONE, { key });
    const answers = await Promise.all(times(120, (n) => replicas[n % 4].process(ONE, { key })));
    expect(new Set(answers.map((answer) => answer.replayed))).toEqual(new Set(['true']));
  });

  test('a job submission in progress has its own 409', async () => {
    const [started, finish] = [gate(), gate()];
    const target = Object.assign(() => {}, { check: () => Promise.all([started.open(), finish.opened]) });
    const { post } = await serve({ store: db.store, target });
    const key = newKey();
    const first = post('/jobs', ONE, { key });
    await started.opened;
    expect((await post('/jobs', ONE, { key })).code).toBe('etl_job_submission_in_progress');
    finish.open();
    expect((await first).status).toBe(202);
  });

  test('a commit waits for the disk even where the default says not to, and a stricter timeout stays', async () => {
    const store = postgresStore(db.newPool({ options: '-c synchronous_commit=off', statement_timeout: 7000 }));
    let row;
    const script = async ({ tx }) => {
      [row] = (
        await tx.query(
          `SELECT current_setting('synchronous_commit') AS sync, current_setting('statement_timeout') AS limit`,
        )
      ).rows;
    };
    await (await start(db, script, { store })).process(ONE);
    expect(row).toEqual({ sync: 'on', limit: '7s' });
  });

  test('while the ledger cannot be read, a bad body gets 503 with a key and 400 without', async () => {
    const pool = db.newPool();
    const store = postgresStore({
      connect: () => pool.connect().then((client) => Promise.reject(client.release() ?? new Error('down'))),
    });
    const { process } = await start(db, () => {}, { store });
    expect([(await process('[', { key: newKey() })).status, (await process('[')).status]).toEqual([503, 400]);
  });
});
