import { runJob } from 'etl-contract';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { findProgram, startPgBouncer } from '../support/cluster.js';
import { administer, engines, hasPostgres, uniqueName, useDatabase } from '../support/database.js';
import { sendLoad } from '../support/loads.js';
import { orms } from '../support/orms.js';
import { gate, times } from '../support/serve.js';
import { serveSnapshots } from '../support/snapshots.js';
import { trigger, upsertBy } from '../support/tables.js';

const db = useDatabase();
const ids = (...list) => list.map((id) => ({ id: String(id) }));
const range = (count, from = 0) => ids(...times(count, (n) => from + n));
const person = (id, email, boss = null) => ({ id, email, boss });
const byDefault = { maxMissing: undefined };
const causeOf = ({ reports }) => reports.at(-1).cause.message;

const ofTenants = { principalColumn: 'tenant', onConflict: upsertBy(['tenant', 'id']) };
const serveItems = (options, apiOptions, more = '') =>
  serveSnapshots(
    db,
    `tenant text, id text, v int${more}, PRIMARY KEY (tenant, id)`,
    { columns: ['id', 'v'], ...ofTenants, ...options },
    apiOptions,
  );

/** People with a unique email and a boss. `reference` ends the foreign key. */
function servePeople(database, { reference = '', ...options } = {}, apiOptions = {}) {
  const definition = 'tenant text, id text, email text, boss text, PRIMARY KEY (tenant, id), UNIQUE (tenant, email)';
  const after = `ALTER TABLE % ADD FOREIGN KEY (tenant, boss) REFERENCES % ${reference}`;
  const all = { columns: ['id', 'email', 'boss'], ...ofTenants, after, ...options };
  return serveSnapshots(database, definition, all, apiOptions);
}

/** Nights that take every way through a snapshot, for a principal whose id must stay text in SQL. */
async function expectNights(server) {
  const more = { tenant: String.raw`o'b\ $1 ? :x`, maxMissing: 2 };
  await server.write([person('gone', 'x')], { tenant: 'other' });
  const first = [[person('kept', 'k', 'old')], [person('old', 'e'), person('gone', 'g')]];
  expect(await server.snapshot(first, more)).toBe('3 0 0 0');
  expect(await server.snapshot([[person('kept', 'k', 'new')], [person('new', 'e')]], more)).toBe('1 1 0 2');
  expect(await server.snapshot([[person('new', 'e')]], more)).toBe('0 0 1 1');
  expect(await server.stored()).toEqual([expect.stringContaining(',new,e,)'), '(other,gone,x,)']);
  expect(await server.snapshot([[person('late', 'e')], [person('new', 'f')]], more)).toBe('1 1 0 0');
}

describe('a snapshot', () => {
  test("makes the principal's rows equal to its records, and rewrites no other row", async () => {
    const server = await serveItems();
    const before = [1, 2, 3].map((v) => ({ id: `r${v}`, v }));
    for (const tenant of ['tenant-a', 'tenant-b']) await server.write(before, { tenant });
    const untouched = `SELECT ctid::text, xmin::text FROM ${server.table} WHERE tenant = 'tenant-b' OR id = 'r1'`;
    const versions = await db.query(untouched);

    expect(await server.snapshot([[before[0], { id: 'r2', v: 9 }], [], ids('r4')], byDefault)).toBe('1 1 1 1');
    expect((await server.stored()).join('')).toBe(
      '(tenant-a,r1,1)(tenant-a,r2,9)(tenant-a,r4,)(tenant-b,r1,1)(tenant-b,r2,2)(tenant-b,r3,3)',
    );
    expect(await db.query(untouched)).toEqual(versions);
  });

  test('changes nothing past maxMissing, which is a fifth of the rows that the principal had', async () => {
    const server = await serveItems();
    await server.write(range(11));
    await server.write(range(100), { tenant: 'tenant-b' });
    const before = await server.stored();
    expect(await server.snapshot([range(7), range(100, 100)], byDefault)).toBe('4 missing');
    expect(await server.snapshot([range(10)], { maxMissing: 0 })).toBe('1 missing');
    expect(await server.stored()).toEqual(before);
    expect(await server.snapshot([range(8)], byDefault)).toBe('0 0 8 3');
    expect(await server.snapshot([range(1)], { maxMissing: 7 })).toBe('0 0 1 7');
    expect(await server.snapshot([[]], byDefault)).toBe('1 missing');
    expect(await server.snapshot([], { maxMissing: 1 })).toBe('0 0 0 1');
    expect(await db.count(server.table)).toBe(100);
  });

  test('names a bad record by its place in the whole load, and stores nothing', async () => {
    const server = await serveItems({}, {}, ' CHECK (v > 0)');
    await server.write(ids('old'));
    expect(await server.snapshot([ids(1, 2), [{ id: '3' }, { id: '4', v: 0 }]])).toBe('/3/v constraint_check');
    expect(await server.stored()).toEqual(['(tenant-a,old,)']);
  });

  test('marks missing rows once under softDelete, and brings one back that returns with the same version', async () => {
    const onConflict = upsertBy(['tenant', 'id'], { newerBy: 'v' });
    const server = await serveItems({ softDelete: 'gone', onConflict }, {}, ', gone boolean');
    const [a, b] = ['a', 'b'].map((id) => ({ id, v: 5 }));
    await server.write([a, b]);
    expect(await server.snapshot([[{ ...a, v: 4 }]])).toBe('0 0 1 1');
    expect(await server.snapshot([[a]], { maxMissing: 0 })).toBe('0 0 1 0');
    expect(await server.write([b])).toBe('0 0 1');
    expect(await server.snapshot([[a, { ...b, v: 4 }]])).toBe('0 0 2 0');
    expect(await server.stored()).toEqual(['(tenant-a,a,5,f)', '(tenant-a,b,5,t)']);
    expect(await server.snapshot([[a, b]])).toBe('0 1 1 0');
    expect(await server.stored()).toEqual(['(tenant-a,a,5,f)', '(tenant-a,b,5,f)']);
  });

  test('counts the rows that its records delete apart from the missing ones', async () => {
    const after = trigger('BEFORE UPDATE', 'NULL');
    const server = await serveItems({ deleteWhen: { member: 'op', is: 'd' }, after });
    await server.write(ids(1, 2, 3));
    const parts = [ids(1, 2), [{ id: '2', op: 'd' }], [{ id: '9', op: 'd' }]];
    expect(await server.snapshot(parts, { maxMissing: 1 })).toBe('0 0 1 3 1');
    expect(await server.stored()).toEqual(['(tenant-a,1,)']);
  });

  test("gives triggers the host's settings", async () => {
    const after = trigger('BEFORE DELETE', `ASSERT current_setting('enable_nestloop') = 'on'`, 'STATEMENT');
    const server = await serveItems({ after });
    await server.write(ids(1, 2));
    expect(await server.snapshot([ids(1)])).toBe('0 0 1 1');
  });

  test('can be written by a target of the host, into two tables', async () => {
    const tables = [await db.createTable('id text PRIMARY KEY'), await db.createTable('id text PRIMARY KEY')];
    const targets = tables.map((table) =>
      tableTarget({ table, columns: ['id'], onConflict: upsertBy('id'), snapshots: true }),
    );
    const target = Object.assign((records, context) => targets[0](records, context), {
      snapshot: (batches, context) =>
        targets[1].snapshot(batches, context).then(() => targets[0].snapshot(batches, context)),
    });
    const server = await serveItems({}, { target });
    await server.write(ids(1, 2));
    expect(await server.snapshot([ids(2), ids(3)])).toBe('1 0 1 1');
    for (const table of tables) expect(await db.query(`SELECT id FROM ${table} ORDER BY id`)).toEqual(ids(2, 3));
  });
});

describe('the order of the writes', () => {
  test.each(['', 'ON DELETE RESTRICT', 'ON DELETE CASCADE', 'ON DELETE SET NULL (boss)', 'INITIALLY DEFERRED'])(
    'does not matter under a foreign key "%s"',
    async (reference) => {
      const server = await servePeople(db, { reference });
      await db.query(`ALTER TABLE ${server.table} ADD note text`);
      await server.write([person('top', 't'), person('mid', 'm', 'top'), person('a', 'a', 'mid'), person('x', 'x')]);
      await db.query(`UPDATE ${server.table} SET note = 'stays'`);
      // One missing row must go before `y` comes, and two must stay until `a` points elsewhere.
      expect(await server.snapshot([[person('y', 'x')], [person('a', 'a', 'b')], [person('b', 'b')]])).toBe('2 1 0 3');
      // Here one row must do both.
      expect(await server.snapshot([[person('a', 'a', 'c'), person('y', 'x')], [person('c', 'b')]])).toBe('1 1 1 1');
      const expected = ['(tenant-a,a,a,c,stays)', '(tenant-a,c,b,,)', '(tenant-a,y,x,,)'];
      expect(await server.stored()).toEqual(expected);

      const dangling = [[person('y', 'x')], [person('a', 'a', 'c')]];
      expect(await server.snapshot(dangling)).toBe('/1 constraint_foreign_key');
      expect(server.reports.at(-1).errors[0].detail).toBe('points in "boss" to a row that the snapshot does not have');
      expect(await server.snapshot([[person('z', 'b')], ...dangling])).toBe('/2 constraint_foreign_key');
      expect(await server.snapshot([[person('y', 'x')], [person('a', 'a', 'no')]])).toBe(
        '/1/boss constraint_foreign_key',
      );
      expect(await server.stored()).toEqual(expected);
    },
  );

  test('lets records of different parts point to each other, and pass on unique values', async () => {
    const server = await servePeople(db);
    expect(await server.snapshot([[person('a', '1', 'b')], [person('b', '2', 'a')]])).toBe('2 0 0 0');
    expect(await server.snapshot([[person('c', '1')], [person('a', '2')], [person('b', '3')]])).toBe('1 2 0 0');
    const swap = [[person('c', '1'), person('a', '3')], [person('b', '2')]];
    expect(await server.snapshot(swap)).toBe('/1/email constraint_unique,/2/email constraint_unique');
  });

  test('passes unique values down a long chain, and refuses at once a chain that runs to and fro', async () => {
    const server = await servePeople(db);
    const shifted = (by) => times(300, (n) => person(`p${n}`, `${n + by}`));
    await server.write(shifted(0));
    expect(await server.snapshot([shifted(1).slice(0, 100), shifted(1).slice(100)])).toBe('0 300 0 0');
    const [even, odd] = [0, 1].map((rest) => shifted(2).filter((_, n) => n % 2 === rest));
    expect(await server.snapshot([even, odd])).toMatch(/^\/0\/email constraint_unique,\/1\/email/);
  });

  test('keeps the order of a repeated key whose first record must wait', async () => {
    const server = await servePeople(db);
    await server.write([person('old', 'e')]);
    const parts = [[person('a', '1', 'b'), { id: 'a', email: '2' }], [{ id: 'a', email: '3' }], [person('b', 'e')]];
    expect(await server.snapshot(parts)).toBe('2 2 0 1');
    expect(await server.stored()).toEqual(['(tenant-a,a,3,b)', '(tenant-a,b,e,)']);
  });

  test('finds the parents of more records than it holds at once', async () => {
    const server = await servePeople(db, {}, { maxBatchRecords: 20_000 });
    const parts = [[person('a', 'a', 'z')], range(19_999), [person('z', 'z')]];
    expect(await server.snapshot(parts)).toBe('20001 0 0 0');
  });

  test.each(['', 'INITIALLY DEFERRED'])('fails if another table still points to a missing row %s', async (when) => {
    const server = await serveItems();
    await server.write(ids(1, 2));
    const other = await db.createTable(
      `tenant text, id text, FOREIGN KEY (tenant, id) REFERENCES ${server.table} ${when}`,
    );
    await db.query(`INSERT INTO ${other} VALUES ('tenant-a', '2')`);
    expect(await server.snapshot([ids(1, 3)])).toBe(' missing_row_in_use');
    expect(await server.stored()).toEqual(['(tenant-a,1,)', '(tenant-a,2,)']);
  });

  test("never cascades to another principal's row", async () => {
    const after = 'ALTER TABLE % ADD UNIQUE (id), ADD FOREIGN KEY (boss) REFERENCES % (id) ON DELETE CASCADE';
    const server = await servePeople(db, { after });
    await server.write([person('a', 'a')]);
    await server.write([person('b', 'b', 'a')], { tenant: 'tenant-b' });
    expect(await server.snapshot([])).toBe(' missing_row_in_use');
  });
});

describe('keys are compared as their index compares them', () => {
  const ignoringCase = `CREATE COLLATION IF NOT EXISTS blind (provider = icu, locale = '@colStrength=secondary', deterministic = false)`;
  test.runIf(hasPostgres).each([
    ['numeric', 'k numeric UNIQUE', [], ['1.0', '2'], '1.00'],
    ['timestamptz', 'k timestamptz UNIQUE', [], ['2026-01-01T00:00Z', '2026-01-02T00:00Z'], '2026-01-01T01:00+01:00'],
    ['an array', 'k int[] UNIQUE', [], [[1, null], [1]], ['1', null]],
    ['jsonb', 'k jsonb UNIQUE', [], [{ a: 1, b: 2 }, {}], { b: 2, a: 1 }],
    ['bits, which cannot be hashed', 'k varbit UNIQUE', [], ['01', '1'], '01'],
    ['an expression', 'k text', 'CREATE UNIQUE INDEX ON % (lower(k))', ['Ab', 'c'], 'aB'],
    ['a collation', 'k text', [ignoringCase, 'CREATE UNIQUE INDEX ON % (k COLLATE blind)'], ['Ab', 'c'], 'aB'],
    [
      'citext outside the search path',
      'k text UNIQUE',
      ['CREATE SCHEMA more', 'CREATE EXTENSION citext SCHEMA more', 'ALTER TABLE % ALTER k TYPE more.citext'],
      ['Ab', 'c'],
      'aB',
    ],
    ['NULLS NOT DISTINCT', 'k text UNIQUE NULLS NOT DISTINCT', [], [null, ''], null],
    ['a missing NULL', 'k int[] UNIQUE NULLS NOT DISTINCT', [], [[], null], []],
  ])('%s', async (_, definition, after, keys, spelling) => {
    const options = { columns: ['k'], ignoreExtraMembers: true, onConflict: upsertBy('k'), after };
    const server = await serveSnapshots(db, definition, options);
    await server.write([{ id: 'r', k: keys[0] }]);
    const kept = await server.stored();
    await server.write([{ id: 'r', k: keys[1] }]);
    expect(await server.snapshot([[{ id: 'r', k: spelling }]])).toBe('0 0 1 1');
    expect(await server.stored()).toEqual(kept);
  });

  test('a row outside a partial index, with a NULL key or in a child table is never missing', async () => {
    const after = [
      'CREATE UNIQUE INDEX ON % (id) WHERE is_synced',
      `INSERT INTO % VALUES ('a', true), ('b', true), ('c', true), ('c', false), ('d', NULL), (NULL, true)`,
      `CREATE TABLE %_child () INHERITS (%); INSERT INTO %_child VALUES ('e', true)`,
    ].flatMap((sql) => sql.split('; '));
    const options = { columns: ['id', 'is_synced'], onConflict: upsertBy('id'), after };
    const server = await serveSnapshots(db, 'id text, is_synced boolean DEFAULT true', options);
    expect(await server.snapshot([[{ id: 'a' }, { id: 'b', is_synced: false }]])).toBe('1 0 1 2');
    expect(await server.stored()).toEqual(['(,t)', '(a,t)', '(b,f)', '(c,f)', '(d,)', '(e,t)']);
  });

  test('with two partial indexes, a record names only the row in its own', async () => {
    const after = [1, 2].flatMap((v) => [
      `CREATE UNIQUE INDEX ON % (id) WHERE v = ${v}`,
      `INSERT INTO % VALUES ('a', ${v})`,
    ]);
    const server = await serveSnapshots(db, 'id text, v int', {
      columns: ['id', 'v'],
      onConflict: upsertBy('id'),
      after,
    });
    expect(await server.snapshot([[{ id: 'a', v: 2 }]])).toBe('0 0 1 1');
    expect(await server.stored()).toEqual(['(a,2)']);
  });

  test('a key that is generated from a jsonColumn', async () => {
    const definition = `data jsonb, id text GENERATED ALWAYS AS (data ->> 'id') STORED UNIQUE`;
    const server = await serveSnapshots(db, definition, { jsonColumn: 'data', onConflict: upsertBy('id') });
    await server.write(ids(1, 2));
    expect(await server.snapshot([[{ id: '2', v: 1 }], ids(3)])).toBe('1 1 0 1');
    expect(await db.query(`SELECT data FROM ${server.table} ORDER BY id`)).toEqual([
      { data: { id: '2', v: 1 } },
      { data: { id: '3' } },
    ]);
  });

  test('a trigger that changes a key fails the snapshot, which would else remove that row', async () => {
    const server = await serveItems({ after: trigger('BEFORE INSERT', 'NEW.id := lower(NEW.id)') });
    await server.write(ids('A'));
    expect(await server.snapshot([ids('A')])).toBe('etl_internal_error');
    expect(causeOf(server)).toContain('A trigger has changed the key');
    expect(await server.stored()).toEqual(['(tenant-a,a,)']);
  });

  test("a principal that its column would spell as another's removes nothing", async () => {
    const server = await serveItems({ after: 'ALTER TABLE % ALTER tenant TYPE int USING 0' });
    await server.write(ids(1), { tenant: '7' });
    expect(await server.snapshot([], { tenant: '007', maxMissing: 1 })).toBe('etl_internal_error');
    expect(await server.stored()).toEqual(['(7,1,)']);
  });
});

describe('it works', () => {
  test.each([2, 20])('on %i partitions', async (count) => {
    const table = uniqueName('t');
    await db.query(`CREATE TABLE ${table} (tenant text, id text, email text, boss text, PRIMARY KEY (tenant, id),
      UNIQUE (tenant, email), FOREIGN KEY (tenant, boss) REFERENCES ${table}) PARTITION BY HASH (tenant)`);
    for (let n = 0; n < count; n++) {
      await db.query(
        `CREATE TABLE ${table}_${n} PARTITION OF ${table} FOR VALUES WITH (MODULUS ${count}, REMAINDER ${n})`,
      );
    }
    const stored = async () => (await db.query(`SELECT t::text AS row FROM ${table} t`)).map(({ row }) => row).sort();
    await expectNights({ ...(await servePeople(db, { table })), stored });
  });

  test('through a view', async () => {
    const view = uniqueName('v');
    const after = ['ALTER TABLE % ADD FOREIGN KEY (tenant, boss) REFERENCES %', `CREATE VIEW ${view} AS TABLE %`];
    await expectNights(await servePeople(db, { table: view, after }));
  });

  test.runIf(hasPostgres && findProgram('pgbouncer'))('behind PgBouncer', async () => {
    const bouncer = await startPgBouncer(db.url);
    onTestFinished(bouncer.remove);
    await expectNights(
      await servePeople(db, {}, { store: postgresStore(db.newPool({ connectionString: bouncer.url })) }),
    );
  });

  test.runIf(hasPostgres).each(Object.keys(orms))('on %s', async (name) => {
    const client = await orms[name].open(db.url, 4);
    onTestFinished(() => orms[name].close(client));
    await expectNights(await servePeople(db, {}, { store: orms[name].storeOn(client) }));
  });

  describe.runIf(engines.length > 1)('on PGlite', () => {
    const pglite = useDatabase('pglite');
    test('too', async () => expectNights(await servePeople(pglite, { reference: 'ON DELETE RESTRICT' })));
  });
});

describe.runIf(hasPostgres)('under row-level security', () => {
  const role = uniqueName('etl_role');
  afterAll(() => db.query(`DROP OWNED BY ${role}`).then(() => administer(`DROP ROLE ${role}`)));

  test('it removes only the rows that the policies show, and fails if they forbid that', async () => {
    const isOwn = `(tenant = current_setting('app.tenant'))`;
    const after = [
      `CREATE ROLE ${role}`,
      `GRANT ALL ON % TO ${role}`,
      'ALTER TABLE % ENABLE ROW LEVEL SECURITY',
      `CREATE POLICY own ON % USING ${isOwn}`,
    ];
    async function around({ tx, principal }, run) {
      await tx.query(`SELECT set_config('app.tenant', $1, true), set_config('role', $2, true)`, [principal, role]);
      return run();
    }
    const definition = `tenant text DEFAULT current_setting('app.tenant'), id text PRIMARY KEY`;
    const server = await serveSnapshots(
      db,
      definition,
      { columns: ['id'], onConflict: upsertBy('id'), after },
      { around },
    );
    await server.write(ids(1, 2));
    await server.write(ids(3), { tenant: 'tenant-b' });
    expect(await server.snapshot([ids(1), ids(4)])).toBe('1 0 1 1');
    expect(await server.stored()).toEqual(['(tenant-a,1)', '(tenant-a,4)', '(tenant-b,3)']);

    await db.query(`CREATE POLICY never ON ${server.table} AS RESTRICTIVE FOR DELETE USING (false)`);
    expect(await server.snapshot([ids(1)])).toBe('etl_internal_error');
    expect(causeOf(server)).toContain('no policy');
  });
});

test.runIf(hasPostgres)("a request waits for its own principal's snapshot, and for no other", async () => {
  const [written, mayCommit] = [gate(), gate()];
  onTestFinished(mayCommit.open);
  const plain = await serveItems();
  await plain.write(ids('old'));
  async function around({ jobId }, run) {
    await run();
    if (!jobId) return;
    written.open();
    await mayCommit.opened;
  }
  const server = await serveItems({ table: plain.table }, { around });
  const job = runJob(server.api, await sendLoad(server, [ids('new')], { snapshot: {} }));
  await written.opened;

  // The first of these takes the shortcut, and the second cannot.
  const requests = [plain.write(ids('a')), server.write(ids('b'))];
  await expect
    .poll(() => db.count(`pg_stat_activity WHERE datname = $1 AND wait_event = 'advisory'`, [db.name]))
    .toBe(2);
  expect(await plain.write(ids('c'), { tenant: 'tenant-b' })).toBe('1 0 0');
  mayCommit.open();
  expect([await job, ...(await Promise.all(requests))]).toEqual(['succeeded', '1 0 0', '1 0 0']);
  expect(await plain.stored()).toEqual(['(tenant-a,a,)', '(tenant-a,b,)', '(tenant-a,new,)', '(tenant-b,c,)']);
});
