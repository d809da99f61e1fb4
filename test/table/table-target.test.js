import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test } from 'vitest';
import { engines, errorsOn, hasPostgres, uniqueName, useDatabase } from '../support/database.js';
import { newKey, serve, times } from '../support/serve.js';
import { serveTable, upsertBy } from '../support/tables.js';

const ONE = [{ id: 'a' }];

describe.each(engines)('tableTarget on %s', (engine) => {
  const db = useDatabase(engine);

  test('refuses extra members unless told to ignore them, and none sets the principal', async () => {
    const options = { columns: ['id'], principalColumn: 'tenant' };
    const strict = await serveTable(db, 'id text, tenant text', options);
    expect(await strict.write([{ id: 'a', tenant: 'b' }])).toBe('/0/tenant unknown_member');
    const lenient = await serveTable(db, 'id text, tenant text', { ...options, ignoreExtraMembers: true });
    await lenient.write([{ id: 'a', tenant: 'b' }]);
    expect(await lenient.stored()).toEqual(['(a,tenant-a)']);
  });

  test.each(['json', 'jsonb'])(
    'a %s column keeps the same text of a record that comes alone as of one in a batch',
    async (type) => {
      const { process, table } = await serveTable(db, `data ${type}`, { jsonColumn: 'data' });
      const record = '{ "id": "}é{", "n": [1.10, {"a": {}} ] }';
      const bodies = [`[${record},${record}]`, `[${record}]`, `\uFEFF \n[\t${record}\r\n] `];
      for (const body of bodies) expect((await process(body, { key: newKey() })).status).toBe(200);
      const texts = await db.query(`SELECT data::text, count(*)::int FROM ${table} GROUP BY 1`);
      expect(texts).toEqual([{ data: type === 'json' ? record : '{"n": [1.10, {"a": {}}], "id": "}é{"}', count: 4 }]);
    },
  );

  test('a missing column is etl_target_failure', async () => {
    const { write, reports } = await serveTable(db, 'id text', { columns: ['id', 'gone'] });
    expect(await write(ONE)).toBe('etl_target_failure');
    expect(reports[0].cause.message).toMatch(/no column "gone"/);
  });

  test.each([
    ['integer', '7', '007'],
    ['bigint', '1000', '1e3'],
    ['numeric(4,1)', '7.0', '7'],
    ['uuid', 'aaaaaaaa-0000-0000-0000-000000000000', 'AAAAAAAA-0000-0000-0000-000000000000'],
  ])('two spellings of a principal never share a column of %s', async (type, tenant, other) => {
    for (const options of [{ jsonColumn: 'data' }, { columns: { data: 'id' } }]) {
      const server = await serveTable(db, `tenant ${type}, data jsonb`, { ...options, principalColumn: 'tenant' });
      expect(await server.write(ONE, { tenant })).toBe('1 0 0');
      for (const [path, key] of [['/process'], ['/process', newKey()], ['/jobs', newKey()]]) {
        expect((await server.post(path, ONE, { tenant: other, key })).status).toBe(500);
      }
      expect(await db.count(server.table)).toBe(1);
    }
  });

  test.each([
    [
      'Object.assign',
      (table, ran) => Object.assign((...args) => ran('write') && table(...args), table, { check: () => ran('check') }),
    ],
    [
      'a Proxy',
      (table, ran) =>
        new Proxy(table, {
          apply: (inner, _, args) => ran('write') && inner(...args),
          get: (inner, name) => (name === 'check' ? () => ran('check') : inner[name]),
        }),
    ],
  ])('a wrapper made with %s always runs', async (_, wrap) => {
    const { table, target, write } = await serveTable(db, 'data jsonb', { jsonColumn: 'data' });
    await write(ONE);
    const calls = [];
    const server = await serve({ store: db.store, target: wrap(target, (name) => calls.push(name)) });
    for (const key of [undefined, newKey()]) await server.process(ONE, { key });
    const jobs = [await server.submit(ONE), await server.submit(ONE)];
    server.startWorker();
    for (const job of jobs) await server.waitFor(job, 'SUCCEEDED');
    expect([calls.join(), await db.count(table)]).toEqual(['write,write,check,check,write,write', 5]);
  });

  test.each([undefined, upsertBy('id')])(
    'a replay has the counts, whichever way the batch went (%#)',
    async (onConflict) => {
      const { post } = await serveTable(db, 'id text UNIQUE, v int', { columns: ['id', 'v'], onConflict });
      for (const id of ['described', 'known']) {
        const key = newKey();
        const send = async () => (await post('/process?receipt=true', [{ id, v: 1 }], { key })).text;
        const expected = `{"ids":["${id}"],"rejected":[],"result":{"inserted":1,"updated":0,"unchanged":0}}`;
        expect([await send(), await send()]).toEqual([expected, expected]);
      }
    },
  );

  describe.each([
    ['by itself', {}],
    ['within around', { around: (_, run) => run() }],
  ])('a change of the table holds at once, %s', (_, api) => {
    /** Often enough that PostgreSQL keeps a plan. */
    const warmUp = async (write, records) => {
      for (let n = 0; n < 8; n++) expect(await write(records, { key: newKey() })).toMatch(/^\d/);
    };

    test('for a type and a default', async () => {
      const { write, post, table } = await serveTable(db, 'id text, v numeric(6,3)', { columns: ['id', 'v'] }, api);
      const records = [{ id: 'a', v: 1.005 }, { id: 'b' }];
      await warmUp(write, records);
      await db.query(`ALTER TABLE ${table} ALTER v TYPE numeric(6,2)`);
      expect((await post('/jobs', records, { key: newKey() })).status).toBe(422);
      await db.query(`ALTER TABLE ${table} ALTER v TYPE numeric(6,3)`);
      await warmUp(write, records);
      await db.query(`ALTER TABLE ${table} ALTER v SET DEFAULT 5`);
      await write(records, { key: newKey() });
      expect(await db.count(`${table} WHERE v = 5`)).toBe(1);
      await warmUp(write, records);
      await db.query(`ALTER TABLE ${table} ALTER v TYPE numeric(6,2)`);
      expect(await write(records, { key: newKey() })).toBe('/0/v column_precision');
    });

    test("for a domain's default", async () => {
      const domain = uniqueName('d');
      await db.query(`CREATE DOMAIN ${domain} AS int DEFAULT 1`);
      const { write, table } = await serveTable(db, `id text, v ${domain}`, { columns: ['id', 'v'] }, api);
      const records = [{ id: 'a', v: 0 }, { id: 'b' }];
      await warmUp(write, records);
      await db.query(`ALTER DOMAIN ${domain} SET DEFAULT 2`);
      await write(records, { key: newKey() });
      expect(await db.count(`${table} WHERE v = 2`)).toBe(1);
    });

    test('for an index', async () => {
      const options = {
        columns: ['id', 'v'],
        onConflict: upsertBy('id'),
        after: 'CREATE UNIQUE INDEX %_old ON % (id)',
      };
      const { write, table, stored } = await serveTable(db, 'id text, v int', options, api);
      await warmUp(write, [{ id: 'a', v: 1 }]);
      await db.query(`CREATE UNIQUE INDEX ON ${table} (lower(id))`);
      await db.query(`DROP INDEX ${table}_old`);
      expect([await write([{ id: 'A', v: 2 }], { key: newKey() }), await stored()]).toEqual(['0 1 0', ['(a,2)']]);
    });
  });

  test('quotes every name', async () => {
    const schema = uniqueName('My Schema');
    await db.query(`CREATE SCHEMA "${schema}"`);
    await db.query(`CREATE TABLE "${schema}"."a""; --" ("Se""lect" jsonb, "$1" uuid, "order" text)`);
    const tenant = newKey();
    for (const options of [{ jsonColumn: 'Se"lect' }, { columns: { order: 'id' } }]) {
      const target = tableTarget({ table: `${schema}.a"; --`, principalColumn: '$1', ...options });
      const server = await serve({ store: db.store, target, principal: () => tenant });
      await server.process([{ id: 'a' }]);
      server.startWorker();
      await server.waitFor(await server.submit([{ id: 'b' }]), 'SUCCEEDED');
    }
    expect(await db.count(`"${schema}"."a""; --" WHERE "$1" = $1`, [tenant])).toBe(4);
  });

  test('called by another target, it writes the records that it is given', async () => {
    const table = await db.createTable('data jsonb, id text, at timestamptz');
    const targets = [tableTarget({ table, jsonColumn: 'data' }), tableTarget({ table, columns: ['id', 'at'] })];
    const target = async (records, context) => {
      for (const each of targets) await each([{ ...records[1], at: new Date(0) }], context);
    };
    await (await serve({ store: db.store, target })).process([{ id: 'a' }, { id: 'b' }]);
    expect(await db.query(`SELECT coalesce(id, data ->> 'id') AS id FROM ${table}`)).toEqual([
      { id: 'b' },
      { id: 'b' },
    ]);
  });

  test('appends to a table that has rules', async () => {
    const log = await db.createTable('id text');
    const after = `CREATE RULE copy AS ON INSERT TO % DO ALSO INSERT INTO ${log} VALUES (NEW.id)`;
    const { write } = await serveTable(db, 'id text', { columns: ['id'], after });
    expect([await write(ONE), await write([...ONE, ...ONE]), await db.count(log)]).toEqual(['1 0 0', '2 0 0', 3]);
  });
});

describe.runIf(hasPostgres)('tableTarget on PostgreSQL', () => {
  const db = useDatabase('postgres');
  const otherDb = useDatabase('postgres');
  const exact = [{ id: 'a', v: 1.005 }];

  /** A pool of one that calls `onCheckout`, and counts its round trips. */
  function watchedPool(onCheckout) {
    const pool = db.newPool({ max: 1 });
    const watched = { trips: 0, options: pool.options };
    pool.on('connect', (client) => client.connection.on('readyForQuery', () => watched.trips++));
    watched.connect = async () => {
      const client = await pool.connect();
      await onCheckout?.(client);
      return client;
    };
    return watched;
  }

  test.each(['one shape', 'mixed shapes'])(
    'a keyed upsert of 10,000 records in %s is one round trip',
    async (shapes) => {
      const columns = ['id', ...times(9, (n) => `c${n}`)];
      const pool = watchedPool();
      const api = { store: postgresStore(pool), maxBatchRecords: 10_000, maxPayloadBytes: 4_000_000 };
      const definition = `id text PRIMARY KEY, ${times(9, (n) => `c${n} integer DEFAULT 1`)}`;
      const { write, table } = await serveTable(db, definition, { columns, onConflict: upsertBy('id') }, api);
      await write([{ id: 'r1', c8: 5 }]);
      const record = (n) => ({
        ...Object.fromEntries(columns.map((name) => [name, 1])),
        id: `r${n}`,
        c3: shapes === 'one shape' || n % 2 ? 1 : undefined,
      });
      pool.trips = 0;
      expect([await write(times(10_000, record), { key: newKey() }), pool.trips]).toEqual(['9999 1 0', 1]);
      expect(await db.count(`${table} WHERE c3 + c8 = 2`)).toBe(10_000);
    },
  );

  test('sparse records of many shapes share a few prepared statements', async () => {
    const pool = db.newPool({ max: 1 });
    const columns = times(6, (n) => `c${n}`);
    const options = { columns: ['id', ...columns], onConflict: upsertBy('id') };
    const definition = `id text PRIMARY KEY, ${columns.map((name) => `${name} int DEFAULT -1`)}`;
    const { write, table } = await serveTable(db, definition, options, { store: postgresStore(pool) });
    const expected = { id: 'a', ...Object.fromEntries(columns.map((name) => [name, -1])) };
    for (let bits = 1; bits < 64; bits++) {
      const record = {
        id: 'a',
        ...Object.fromEntries(columns.filter((_, n) => bits & (1 << n)).map((name) => [name, bits])),
      };
      await write(bits % 3 ? [record] : [record, { id: 'b' }]);
      expect(await db.query(`SELECT * FROM ${table} WHERE id = 'a'`)).toEqual([Object.assign(expected, record)]);
    }
    const { rowCount } = await pool.query(`SELECT FROM pg_prepared_statements WHERE statement LIKE '%ON CONFLICT%'`);
    expect(rowCount).toBeLessThan(16);
  });

  test('a role needs only INSERT to append, and row security sees a partial record whole', async () => {
    const role = uniqueName('writer');
    await db.query(`CREATE ROLE ${role}`);
    onTestFinished(() => db.query(`DROP OWNED BY ${role}; DROP ROLE ${role}`));
    const around = ({ tx }, run) => tx.query(`SET LOCAL ROLE ${role}`).then(run);
    const columns = ['id', 'v'];
    const append = await serveTable(
      db,
      'id text, v int',
      { columns, after: `GRANT INSERT ON % TO ${role}` },
      { around },
    );
    expect([await append.write(ONE), await append.write(ONE)]).toEqual(['1 0 0', '1 0 0']);

    const after = [
      `GRANT SELECT, INSERT, UPDATE ON % TO ${role}`,
      'ALTER TABLE % ENABLE ROW LEVEL SECURITY',
      'CREATE POLICY own ON % USING (v = 1)',
    ];
    const upsert = await serveTable(
      db,
      'id text UNIQUE, v int, w int',
      { columns: [...columns, 'w'], onConflict: upsertBy('id'), after },
      { around },
    );
    expect([await upsert.write([{ id: 'a', v: 1 }]), await upsert.write([{ id: 'a', w: 2 }])]).toEqual([
      '1 0 0',
      '0 1 0',
    ]);
  });

  test('each search path has its own table', async () => {
    for (const [schema, scale] of Object.entries({ fine: 3, coarse: 2 })) {
      await db.query(`CREATE SCHEMA ${schema}; CREATE TABLE ${schema}.prices (id text, v numeric(6, ${scale}))`);
    }
    let schema;
    const store = postgresStore(watchedPool((client) => client.query(`SET search_path = early, ${schema}`)));
    const { process } = await serve({ store, target: tableTarget({ table: 'prices', columns: ['id', 'v'] }) });
    const statuses = [];
    for (schema of ['fine', 'fine', 'coarse', 'fine', 'coarse', 'coarse', 'fine']) {
      for (const tenant of [schema, 'anyone']) statuses.push(`${schema} ${(await process(exact, { tenant })).status}`);
    }
    expect(new Set(statuses)).toEqual(new Set(['fine 200', 'coarse 422']));

    await db.query('CREATE SCHEMA early');
    for (let n = 0; n < 8; n++) await process(exact);
    await db.query('CREATE TABLE early.prices (LIKE fine.prices)');
    for (let n = 0; n < 2; n++) await process(exact);
    expect([await db.count('fine.prices'), await db.count('early.prices')]).toEqual([16, 2]);
  });

  /** Serves a table through one connection, on which each write has a setting of its own. By default that is also its tenant. */
  async function serveWithSettings(table, columns, tenant) {
    let setting;
    const pool = db.newPool({ max: 1 });
    const errors = errorsOn(pool);
    const connect = async () => {
      await pool.query(`SET ${setting}`);
      return pool.connect();
    };
    const { process } = await serve({ store: postgresStore({ connect }), target: tableTarget({ table, columns }) });
    /** The last column is `null` in one record and missing in the other, so the statement must spell out its default. */
    async function write(...settings) {
      errors.length = 0;
      for (setting of settings) {
        const records = [{ id: setting }, { id: 'null', [columns.at(-1)]: null }];
        expect((await process(records, { tenant: tenant ?? setting, key: newKey() })).status).toBe(200);
      }
      return errors;
    }
    return write;
  }

  test.each(['SQL', 'ISO'])('a default keeps its meaning while the date style %s changes its order', async (style) => {
    const table = await db.createTable(`id text, day date DEFAULT '2026-02-01'`);
    const write = await serveWithSettings(table, ['id', 'day']);
    const [dmy, mdy] = ['DMY', 'MDY'].map((order) => `DateStyle = '${style}, ${order}'`);
    await write(dmy, mdy, dmy, ...Array(8).fill(mdy), dmy);
    expect(await write(dmy, mdy, dmy, mdy)).toEqual([]);
    expect(await db.query(`SELECT DISTINCT day::text FROM ${table} WHERE id <> 'null'`)).toEqual([
      { day: '2026-02-01' },
    ]);
  });

  test('a default keeps its meaning after PostgreSQL has read a prepared write anew under another date style', async () => {
    const table = await db.createTable(`id text, day date DEFAULT '2026-02-01'`);
    const write = await serveWithSettings(table, ['id', 'day'], 'tenant-a');
    const [dmy, mdy] = ['DMY', 'MDY'].map((order) => `DateStyle = 'SQL, ${order}'`);
    await write(dmy, dmy, dmy);
    await db.query(`ANALYZE ${table}`);
    await write(mdy, dmy, dmy, dmy, dmy);
    const days = await db.query(`SELECT DISTINCT day::text FROM ${table} WHERE id <> 'null'`);
    expect(days).toEqual([{ day: '2026-02-01' }]);
  });

  test('a default calls its own function, also where the search path has another of that name', async () => {
    for (const schema of ['own', 'rival']) {
      await db.query(
        `CREATE SCHEMA ${schema}; CREATE FUNCTION ${schema}.origin() RETURNS text AS $$SELECT '${schema}'$$ LANGUAGE sql`,
      );
    }
    const table = await db.createTable('id text, origin text DEFAULT own.origin()');
    const write = await serveWithSettings(table, ['id', 'origin']);
    const [own, rival] = ['own', 'rival'].map((schema) => `search_path = ${schema}, public`);
    await write(...Array(8).fill(own), rival, own, rival);
    expect(await write(own, rival, own, rival)).toEqual([]);
    expect(await db.query(`SELECT DISTINCT origin FROM ${table} WHERE id <> 'null'`)).toEqual([{ origin: 'own' }]);
  });

  test('one target may serve two databases', async () => {
    await db.query('CREATE TABLE shared (id text, v numeric(6,3))');
    await otherDb.query('CREATE TABLE shared (id text, v numeric(6,2))');
    const target = tableTarget({ table: 'shared', columns: ['id', 'v'] });
    const [fine, coarse] = [await serve({ store: db.store, target }), await serve({ store: otherDb.store, target })];
    const statuses = [];
    for (const server of [fine, fine, coarse, fine, coarse]) statuses.push((await server.process(exact)).status);
    expect(statuses).toEqual([200, 200, 422, 200, 422]);
  });

  test.each([undefined, (_, run) => run()])('a write that waits for an ALTER TABLE sees it (%#)', async (around) => {
    const api = { store: postgresStore(db.newPool({ max: 1 })), around };
    const { write, table } = await serveTable(db, 'id text, v numeric(6,3)', { columns: ['id', 'v'] }, api);
    for (let n = 0; n < 8; n++) await write(exact, { key: newKey() });
    const holder = await db.client.connect();
    await holder.query(`BEGIN; ALTER TABLE ${table} ALTER v TYPE numeric(6,2)`);
    const waiting = write(exact, { key: newKey() });
    await expect.poll(() => db.count('pg_locks WHERE NOT granted AND relation = $1::regclass', [table])).toBe(1);
    await holder.query('COMMIT').finally(() => holder.release());
    expect(await waiting).toBe('/0/v column_precision');
  });

  test('a repeat of a write that waits for its table gets 409 at once, on a pool of one', async () => {
    const api = { store: postgresStore(db.newPool({ max: 1 })) };
    const { process, table } = await serveTable(db, 'data jsonb', { jsonColumn: 'data' }, api);
    await process(ONE);
    const [holder, key] = [await db.client.connect(), newKey()];
    await holder.query(`BEGIN; LOCK TABLE ${table}`);
    const first = process(ONE, { key });
    await expect.poll(() => db.count('pg_locks WHERE NOT granted AND relation = $1::regclass', [table])).toBe(1);
    const repeat = await process(ONE, { key });
    await holder.query('COMMIT').finally(() => holder.release());
    expect([repeat.status, (await first).status]).toEqual([409, 200]);
  });
});

test.each([
  [{}, /either/],
  [{ jsonColumn: 'd', columns: ['a'] }, /either/],
  [{ columns: [] }, /"columns"/],
  [{ columns: ['a', 'a'] }, /"columns"/],
  [{ jsonColumn: 'x'.repeat(64) }, /"jsonColumn"/],
  [{ jsonColumn: 'd', colour: 1 }, /"colour"/],
  [{ columns: ['a', 'p'], principalColumn: 'p' }, /"principalColumn"/],
  [
    { columns: ['a'], principalColumn: 'p', onConflict: { key: ['a'], action: 'skip' } },
    /must include "principalColumn"/,
  ],
  [{ columns: ['a'], onConflict: { key: ['b'], action: 'skip' } }, /"onConflict"/],
  [{ columns: ['a'], onConflict: { key: ['a'], action: 'merge' } }, /"action"/],
  [{ columns: ['a', 'v'], onConflict: { key: ['a'], action: 'skip', newerBy: 'v' } }, /"newerBy" goes with/],
  [{ columns: ['a'], onConflict: upsertBy('a', { newerBy: 'v' }) }, /"newerBy" must name/],
  [{ columns: ['a', 'v'], onConflict: upsertBy('a', { newerBy: ['v', 'w'] }) }, /"newerBy" must name/],
  [{ columns: ['a', 'v'], onConflict: upsertBy('a', { newerBy: [] }) }, /"newerBy" must be/],
  [{ columns: ['a'], deleteWhen: { member: 'op', is: 'd' } }, /"deleteWhen" needs "onConflict"/],
  [{ columns: ['a'], softDelete: 'gone' }, /"softDelete" needs "onConflict"/],
  [{ columns: ['a'], snapshots: true }, /"snapshots" needs "onConflict"/],
  [{ columns: ['a'], onConflict: upsertBy('a'), deleteWhen: { member: 'op' } }, /"is" must be/],
  [{ columns: ['a'], onConflict: upsertBy('a'), deleteWhen: { member: 'op', is: ['d'] } }, /"is" must be/],
  [{ columns: ['a', 'gone'], onConflict: upsertBy('a'), softDelete: 'gone' }, /a column of its own/],
  [
    { columns: ['a', 'v'], onConflict: upsertBy('a', { newerBy: 'v' }), deleteWhen: { member: 'op', is: 'd' } },
    /needs "softDelete".*a late update would bring it back/,
  ],
  [{ columns: ['a'], dateOrder: 'ymd' }, /"dateOrder" must be one of dmy, mdy/],
  [{ columns: ['a'], epochUnit: 'ms' }, /"epochUnit" must be one of seconds/],
  [{ columns: ['a'], timeZone: 'CET' }, /"timeZone"/],
  [{ columns: ['a'], timeZone: 'Europe/Atlantis' }, /"timeZone"/],
])('tableTarget refuses the options %j', (options, message) => {
  expect(() => tableTarget({ table: 't', ...options })).toThrow(message);
});
