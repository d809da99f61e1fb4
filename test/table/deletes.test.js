import { runJob } from 'etl-contract';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { makeFeed } from '../support/change-feed.js';
import { engines, hasPostgres, uniqueName, useDatabase } from '../support/database.js';
import { seededRandom } from '../support/random.js';
import { newKey, serve, times } from '../support/serve.js';
import { serveTable, trigger, upsertBy } from '../support/tables.js';

const deleteWhen = { member: 'op', is: 'd' };
const del = (id, more) => ({ id, op: 'd', ...more });
const HARD = { columns: ['id', 'n'], onConflict: upsertBy('id'), deleteWhen };
const SOFT = { ...HARD, softDelete: 'gone' };
const VERSIONED = { ...SOFT, columns: ['id', 'v', 'n'], onConflict: upsertBy('id', { newerBy: 'v' }) };

// `write` gives the counts as `inserted updated deleted unchanged`.
describe.each(engines)('deletes on %s', (engine) => {
  const db = useDatabase(engine);
  const start = (definition, options, apiOptions) => serveTable(db, definition, options, apiOptions);

  test('records take effect in order, and a delete that finds no row is unchanged', async () => {
    const { write, post, stored } = await start('id text PRIMARY KEY, n int DEFAULT 7', HARD);
    expect(await write([])).toBe('0 0 0 0');
    expect(await write(['a', 'b', 'c'].map((id) => ({ id, n: 1, op: 'c' })))).toBe('3 0 0 0');
    const key = newKey();
    for (const _ of ['first', 'replay']) {
      const { json } = await post('/process?receipt=true', [del('a'), { id: 'b', n: 2 }, del('x')], { key });
      expect(json.result).toEqual({ inserted: 0, updated: 1, deleted: 1, unchanged: 1 });
    }
    expect(await write([del('b'), { id: 'b' }, { id: 'e', n: 1 }, del('e'), del('c'), del('c')])).toBe('2 0 3 1');
    expect(await stored()).toEqual(['(b,7)']);
  });

  test('two spellings of one key take effect in order', async () => {
    const { write, stored } = await start('id numeric PRIMARY KEY, n int', HARD);
    expect(await write([{ id: '1.0', n: 1 }, del('1.00')])).toBe('1 0 1 0');
    expect(await write([del('2.0'), { id: '2.00', n: 1 }])).toBe('1 0 0 1');
    expect(await stored()).toEqual(['(2.00,1)']);
  });

  test.each([
    ['hard', HARD, []],
    ['soft', SOFT, ['(a,1,5,t)']],
    ['versioned', VERSIONED, ['(a,1,5,t)']],
  ])('the other members of a %s delete are not judged', async (_, options, rows) => {
    const definition = 'id text PRIMARY KEY, v int DEFAULT 1, n int NOT NULL CHECK (n > 0), gone boolean';
    const { write, stored } = await start(definition, options);
    for (const more of [{}, { n: null }, { n: 'many' }, { n: -1 }, { n: 9 }, { colour: 'red' }]) {
      const fresh = await start(definition, { ...options, after: `INSERT INTO % VALUES ('a', 1, 5)` });
      expect([await fresh.write([del('a', { v: 1, ...more })]), await fresh.stored()]).toEqual(['0 0 1 0', rows]);
    }
    expect(await write([{ id: 'a', n: 'many' }, del('b', { v: 1, n: 'many' })])).toBe('/0/n column_integer');
    expect(await stored()).toEqual([]);
  });

  test.each([
    ['hard', HARD],
    ['soft', SOFT],
    ['versioned', VERSIONED],
  ])("a %s delete never reaches another principal's row", async (_, options) => {
    const onConflict = { ...options.onConflict, key: ['tenant', 'id'] };
    const { api, table } = await start('tenant text, id text, v int, n int, gone boolean, PRIMARY KEY (tenant, id)', {
      ...options,
      onConflict,
      principalColumn: 'tenant',
      after: `INSERT INTO % VALUES ('acme', 'a'), ('globex', 'a'), ('globex', 'b')`,
    });
    const records = ['a', 'b'].map((id) => del(id, { v: 1, tenant: 'globex' }));
    expect((await api.process(records, { principal: 'acme' })).result).toMatchObject({ deleted: 1, unchanged: 1 });
    expect(await db.query(`SELECT tenant FROM ${table} WHERE gone IS NOT TRUE`)).toEqual(
      times(2, () => ({ tenant: 'globex' })),
    );
  });

  test.each([
    [true, [true, 'true', 'T', 1, 'yes'], [false, '0', null, undefined]],
    [false, [false, 'no', 0], [true, null, undefined]],
    [1, [1, '1'], [0, true, [1], null, undefined]],
    ['d', ['d'], ['u', 'D', ['d'], null, undefined]],
    [null, [null], [0, '', 'null', undefined]],
    [(value) => value !== null, ['2026-01-15', 0], [null, undefined]],
  ])('is: %s', async (is, deleting, keeping) => {
    const { write } = await start('id text PRIMARY KEY, n int', { ...HARD, deleteWhen: { member: 'op', is } });
    const records = [...deleting, ...keeping].map((op, at) => ({ id: `r${at}`, op }));
    await write(records.map(({ id }) => ({ id })));
    expect(await write(records)).toBe(`0 0 ${deleting.length} ${keeping.length}`);
  });

  test('a mark that is no boolean is refused, and an async function deletes nothing', async () => {
    const by = (is) => ({ ...HARD, deleteWhen: { member: 'meta.gone', is }, after: `INSERT INTO % VALUES ('a')` });
    const flag = await start('id text PRIMARY KEY, n int', by(true));
    expect(await flag.write([{ id: 'a', meta: { gone: 'maybe' } }])).toBe('/0/meta/gone column_boolean');
    expect(await flag.write([{ id: 'a', meta: { gone: 'yes', by: 'Ada' } }])).toBe('0 0 1 0');
    const promised = await start(
      'id text PRIMARY KEY, n int',
      by(async () => false),
    );
    for (const _ of ['unknown table', 'known table'])
      expect((await promised.post('/process', [{ id: 'a', meta: { gone: 1 } }])).status).toBe(500);
    expect(await promised.stored()).toEqual(['(a,)']);
  });

  test('a record may take the unique value of a row that an earlier record deletes', async () => {
    const { write, stored } = await start('id text PRIMARY KEY, n int UNIQUE', HARD);
    await write([{ id: 'z', n: 1 }]);
    expect([await write([del('z'), { id: 'a', n: 1 }]), await stored()]).toEqual(['1 0 1 0', ['(a,1)']]);
  });

  test("a delete needs no member that a partial index's condition reads", async () => {
    const after = ['CREATE UNIQUE INDEX ON % (id) WHERE n > 0', `INSERT INTO % VALUES ('a', 0), ('a', 1)`];
    const { write, stored } = await start('id text, n int', { ...HARD, after });
    expect([await write([del('a')]), await stored()]).toEqual(['0 0 1 0', ['(a,0)']]);
  });

  test.each([
    ['hard', HARD, '1 0 2 1'],
    ['versioned', VERSIONED, '0 1 2 1'],
  ])('%s deletes reach a table with many partitions', async (_, options, counts) => {
    const table = uniqueName('t');
    await db.query(`CREATE TABLE ${table} (id text PRIMARY KEY, v int, n int, gone boolean) PARTITION BY HASH (id)`);
    for (let n = 0; n < 17; n++)
      await db.query(`CREATE TABLE ${table}_${n} PARTITION OF ${table} FOR VALUES WITH (MODULUS 17, REMAINDER ${n})`);
    const { api } = await serve({
      store: db.store,
      target: tableTarget({ table, ignoreExtraMembers: true, ...options }),
    });
    const write = async (records) => Object.values((await api.process(records, { principal: 'p' })).result).join(' ');
    await write(['a', 'b', 'c'].map((id) => ({ id, v: 1 })));
    expect(await write([...['a', 'b', 'x'].map((id) => del(id, { v: 1 })), { id: 'b', v: 2 }])).toBe(counts);
    expect(await db.query(`SELECT id FROM ${table} WHERE gone IS NOT TRUE ORDER BY id`)).toEqual([
      { id: 'b' },
      { id: 'c' },
    ]);
  });

  describe('a foreign key', () => {
    test.each(['', 'ON DELETE RESTRICT', 'DEFERRABLE INITIALLY DEFERRED'])('%s names the delete', async (kind) => {
      const { write, skip, post, stored, api } = await start('id text PRIMARY KEY, n int', {
        ...HARD,
        after: [
          `INSERT INTO % VALUES ('a'), ('b')`,
          `CREATE TABLE %_child (n text REFERENCES % ${kind})`,
          `INSERT INTO %_child VALUES ('b')`,
        ],
      });
      const records = [del('a'), del('b'), { id: 'c' }];
      expect(await write(records)).toBe('/1 constraint_foreign_key');
      expect((await post('/process', records, { key: newKey() })).json.errors).toEqual([
        { pointer: '/1', rule: 'constraint_foreign_key', detail: 'cannot be deleted while other rows refer to it' },
      ]);
      const { jobRecordId } = await api.submitJob(records, { principal: 'p', key: newKey() });
      await runJob(api, jobRecordId);
      expect((await api.getJob(jobRecordId)).failure.errors).toMatchObject([{ pointer: '/1' }]);
      expect([await skip(records), await stored()]).toEqual(['/1 constraint_foreign_key', ['(b,)', '(c,)']]);
    });

    test.each([
      ['of a row that it cascades to', 'ON DELETE CASCADE'],
      ['that cannot be set to NULL', 'ON DELETE SET NULL'],
    ])('%s names the delete', async (_, action) => {
      const after = [
        `CREATE TABLE %_child (id text PRIMARY KEY REFERENCES % ${action})`,
        'CREATE TABLE %_grandchild (id text REFERENCES %_child)',
        ...['%', '%_child', '%_grandchild'].map((table) => `INSERT INTO ${table} VALUES ('b')`),
      ];
      const { write } = await start('id text PRIMARY KEY, n int', { ...HARD, after });
      expect(await write([del('a'), del('b')])).toBe('/1 constraint_foreign_key');
    });

    test("that a trigger's own statement breaks is no record's fault", async () => {
      const after = [
        'CREATE TABLE %_log (id text REFERENCES %)',
        `INSERT INTO % VALUES ('a')`,
        ...trigger('AFTER DELETE', 'INSERT INTO %_log VALUES (OLD.id)'),
      ];
      const { skip } = await start('id text PRIMARY KEY, n int', { ...HARD, after });
      expect(await skip([del('a')])).toBe('etl_target_failure');
    });
  });

  describe('softDelete', () => {
    test.each(['timestamptz', 'timestamp(3)', 'date', 'boolean', 'boolean NOT NULL DEFAULT true'])(
      'sets and clears a column of %s',
      async (type) => {
        const { write, table } = await start(`id text PRIMARY KEY, n int, gone ${type}`, SOFT);
        const read = async () => (await db.query(`SELECT n, gone FROM ${table}`))[0];
        expect(await write([{ id: 'a', n: 1 }, del('b')])).toBe('1 0 0 1');
        const live = await read();
        expect([live.gone || false, await write([del('a', { n: 2 })])]).toEqual([false, '0 0 1 0']);
        const deleted = await read();
        expect(deleted).toEqual({ n: 1, gone: type.startsWith('boolean') ? true : expect.any(Date) });
        expect([await write([del('a')]), await read()]).toEqual(['0 0 0 1', deleted]);
        expect([await write([{ id: 'a' }]), await read()]).toEqual(['0 1 0 0', live]);
      },
    );

    test('does not rewrite a live row whose boolean is NULL', async () => {
      const after = `INSERT INTO % VALUES ('a', 1)`;
      const { write } = await start('id text PRIMARY KEY, n int, gone boolean', { ...SOFT, after });
      expect(await write([{ id: 'a', n: 1 }])).toBe('0 0 0 1');
    });

    test.each([
      ['gone text', SOFT, /needs a boolean column, or a time column that may be NULL/],
      ['gone date NOT NULL', SOFT, /needs a boolean column, or a time column that may be NULL/],
      ['gone date', VERSIONED, /must cover deleted rows/],
    ])('says why it cannot use %s', async (column, options, message) => {
      const after = 'CREATE UNIQUE INDEX ON % (id) WHERE gone IS NULL';
      const { api } = await start(`id text, v int, n int, ${column}`, { ...options, after });
      const failure = await api.process([{ id: 'a' }], { principal: 'p' }).catch((error) => error);
      expect(failure.cause.message).toMatch(message);
    });
  });

  test('under the action skip, only a deleted row is brought back', async () => {
    const options = { ...SOFT, onConflict: { key: ['id'], action: 'skip' } };
    const { write, stored } = await start('id text PRIMARY KEY, n int, gone boolean', options);
    const all = (n) => ['a', 'b'].map((id) => ({ id, n }));
    expect([await write([...all(1), del('b'), ...all(2)]), await stored()]).toEqual([
      '2 1 1 1',
      ['(a,1,f)', '(b,2,f)'],
    ]);
  });

  describe('with newerBy', () => {
    const definition = 'id text PRIMARY KEY, v int, n int, gone boolean';

    test('a delete wins a tie, and a late record never brings its row back', async () => {
      const { write, stored } = await start(definition, VERSIONED);
      const one = (v) => [{ id: 'a', v, n: v }];
      expect([await write(one(2)), await write([del('a', { v: 1 })])]).toEqual(['1 0 0 0', '0 0 0 1']);
      expect([await write([del('a', { v: 2 })]), await write(one(2))]).toEqual(['0 0 1 0', '0 0 0 1']);
      expect([await write([del('a', { v: 4 })]), await write(one(3))]).toEqual(['0 0 1 0', '0 0 0 1']);
      expect(await stored()).toEqual(['(a,4,2,t)']);
      expect([await write(one(5)), await stored()]).toEqual(['0 1 0 0', ['(a,5,5,f)']]);
    });

    test('a delete needs its version', async () => {
      const { write } = await start(definition, VERSIONED);
      expect(await write([del('a'), del('b', { v: null }), del('c', { v: 'x' })])).toBe(
        '/0/v missing_version,/1/v missing_version,/2/v column_integer',
      );
    });

    test('several columns are compared in order, and NULL is oldest', async () => {
      const { write } = await start(definition, { ...VERSIONED, onConflict: upsertBy('id', { newerBy: ['v', 'n'] }) });
      const updates = [];
      for (const [v, n] of [
        [1, null],
        [1, 5],
        [1, 4],
        [1, null],
        [2, 0],
        [1, 9],
        [null, 9],
        [2, 0],
        [2, 1],
      ])
        updates.push((await write([{ id: 'a', v, n }])).split(' ')[1]);
      expect(updates.join('')).toBe('010010001');
      expect(await write([del('a', { v: 2, n: 0 }), del('a', { v: 2, n: 1 })])).toBe('0 0 1 1');
    });

    test('a delete before its insert is remembered, with blanks in NOT NULL columns', async () => {
      const types = ['text', 'varchar(9) UNIQUE', 'uuid', 'uuid UNIQUE', 'numeric(5,2)', 'boolean', 'timestamptz'];
      types.push('date', 'timetz', 'interval', 'jsonb', 'bytea', 'int[]', 'mood', 'money', 'char(2)');
      await db.query(`CREATE TYPE mood AS ENUM ('calm', 'glad')`);
      const names = types.map((_, at) => `c${at}`);
      const columns = types.map((type, at) => `${names[at]} ${type} NOT NULL`);
      const { write, table } = await start(`${definition}, ${columns}`, {
        ...VERSIONED,
        columns: ['id', 'v', ...names],
      });
      expect(await write([del('a', { v: 2, c13: 'odd' }), del('b', { v: 2, c0: 'Ada', c4: 'x' })])).toBe('0 0 0 2');
      expect(await write([{ id: 'a', v: 1, c0: 'late' }])).toBe('0 0 0 1');
      expect(await db.query(`SELECT v, c0, c4, c13, gone FROM ${table} ORDER BY id`)).toEqual(
        ['', 'Ada'].map((c0) => ({ v: 2, c0, c4: '0.00', c13: 'calm', gone: true })),
      );
    });

    test('a blank never comes to life', async () => {
      const columns = 'id text PRIMARY KEY, v int, n int NOT NULL, email text NOT NULL UNIQUE, gone boolean';
      const { write, stored } = await start(columns, { ...VERSIONED, columns: ['id', 'v', 'n', 'email'] });
      await write([{ id: 'b', v: 1, n: 5, email: 'b@c' }, del('a', { v: 2 }), del('b', { v: 2 })]);
      expect(await write([{ id: 'a', v: 2 }])).toBe('0 0 0 1');
      expect(await write([{ id: 'a', v: 3, email: 'a@c' }])).toBe('/0/n column_not_null');
      expect(await write([{ id: 'a', v: 3, n: 1 }])).toBe('/0/email column_not_null');
      const whole = { id: 'a', v: 3, n: 0, email: 'a@c' };
      expect(await write([whole, { id: 'a', v: 4 }, { id: 'b', v: 3 }])).toBe('0 3 0 0');
      expect(await stored()).toEqual(['(a,4,0,a@c,f)', '(b,3,5,b@c,f)']);
    });

    test("a remembered delete is not in the way of another row's unique value", async () => {
      const text = await start('id text PRIMARY KEY, v int, n text NOT NULL UNIQUE, gone boolean', VERSIONED);
      const [one, other] = ['x', 'y'].map((n) => ({ v: 1, n }));
      expect(await text.write([{ id: 'a', ...one }, del('b', one), del('c', other), { id: 'd', ...other }])).toBe(
        '2 0 0 2',
      );
      const numbers = 'id text PRIMARY KEY, v int, n int NOT NULL, gone boolean';
      const deletes = ['a', 'b'].map((id) => del(id, { v: 1 }));
      for (const [index, answer] of [
        ['(n)', '/0/n column_not_null,/1/n column_not_null'],
        ['(n, id)', '0 0 0 2'],
        ['(n) WHERE gone IS NOT TRUE', '0 0 0 2'],
      ]) {
        const { write } = await start(numbers, { ...VERSIONED, after: `CREATE UNIQUE INDEX ON % ${index}` });
        expect(await write(deletes)).toBe(answer);
      }
    });

    test('where a domain refuses the blank, only a delete that finds no row needs the member', async () => {
      await db.query(`CREATE DOMAIN address AS text CHECK (VALUE LIKE '%@%')`);
      const { skip, stored } = await start('id text PRIMARY KEY, v int, n address NOT NULL, gone boolean', VERSIONED);
      const records = [del('a', { v: 1 }), del('b', { v: 1, n: 'b@c' }), del('b', { v: 2, n: 'odd' })];
      expect([await skip(records), await stored()]).toEqual(['/0/n constraint_check', ['(b,2,b@c,t)']]);
    });

    test.each(['int CHECK (n IS NOT NULL)', 'int DEFAULT 0 UNIQUE', 'inet NOT NULL'])(
      'a delete is not asked for a member that would not help, in a column of %s',
      async (type) => {
        const { post } = await start(`id text PRIMARY KEY, v int, n ${type}, gone boolean`, VERSIONED);
        const { json } = await post(
          '/process',
          ['a', 'b'].map((id) => del(id, { v: 1 })),
        );
        const detail = 'is a delete, but the table refuses the deleted row that it would leave';
        expect(json.errors.at(-1)).toMatchObject({ pointer: '/1', detail });
      },
    );

    test('where no blank will do, a delete before its insert needs the member', async () => {
      const parents = await db.createTable('n int PRIMARY KEY');
      await db.query(`INSERT INTO ${parents} VALUES (0), (1)`);
      const columns = `id text PRIMARY KEY, v int, n int NOT NULL REFERENCES ${parents}, gone boolean`;
      const { write, api, stored } = await start(columns, VERSIONED);
      const refusal = await api.process([del('a', { v: 1 })], { principal: 'p' }).catch((error) => error);
      expect(refusal.errors).toEqual([
        { pointer: '/0/n', rule: 'column_not_null', detail: expect.stringContaining('finds no row') },
      ]);
      expect(refusal.cause.message).toMatch(/allow NULL/);
      expect(await write([del('a', { v: 1, n: 1 }), del('a', { v: 2 })])).toBe('0 0 1 1');
      expect(await stored()).toEqual(['(a,2,1,t)']);
    });
  });

  describe('with jsonColumn', () => {
    const json = { jsonColumn: 'data', onConflict: upsertBy('id'), deleteWhen };
    const versioned = { ...json, softDelete: 'gone', onConflict: upsertBy('id', { newerBy: 'v' }) };
    const generated = (name, type, member) =>
      `${name} ${type} GENERATED ALWAYS AS ((data ->> '${member}')::${type}) STORED`;

    test.each(['id text', generated('id', 'text', 'id')])('deletes by %s', async (id) => {
      const { write, table } = await start(`data jsonb, ${id} UNIQUE`, json);
      await write([
        { id: 'a', n: 1 },
        { id: 'b', n: 1 },
      ]);
      expect(await write([del('a'), del('b'), { id: 'b', m: 2 }])).toBe('1 0 2 0');
      expect(await db.query(`SELECT data FROM ${table}`)).toEqual([{ data: { id: 'b', m: 2 } }]);
    });

    test.each([
      ['fed', 'v', 'id text UNIQUE, v int', 1, '/0/v missing_version'],
      [
        'generated',
        'rev',
        `${generated('id', 'text', 'id')} UNIQUE, ${generated('v', 'int', 'rev')}`,
        2,
        '/0 missing_version',
      ],
    ])('a soft delete keeps the JSON, where the version is %s', async (_, v, columns, inJson, refusal) => {
      const { write, table } = await start(`data jsonb NOT NULL, gone boolean, ${columns}`, versioned);
      await write([{ id: 'a', [v]: 1, n: 1 }]);
      expect(await write([del('a')])).toBe(refusal);
      expect(await write(['a', 'b'].map((id) => del(id, { [v]: 2, n: null })))).toBe('0 0 1 1');
      expect(await write(['a', 'b'].map((id) => ({ id, [v]: 2, n: 3 })))).toBe('0 0 0 2');
      expect(await db.query(`SELECT data, v, gone FROM ${table} ORDER BY id`)).toEqual([
        { data: { id: 'a', [v]: inJson, n: 1 }, v: 2, gone: true },
        { data: { id: 'b', [v]: 2 }, v: 2, gone: true },
      ]);
    });
  });

  describe('after a schema or a transform', () => {
    const definition = 'id text PRIMARY KEY, n int';
    const options = { ...HARD, after: `INSERT INTO % VALUES ('a', 1)` };
    const row = z.object({ id: z.string(), n: z.int() });

    test.each([
      ['a union', { schema: z.union([z.object({ id: z.string(), op: z.literal('d') }), row]) }, del('a', { n: 'x' })],
      ['a transform to another case', { transform: ({ id, op }) => ({ id, OP: op, ...(!op && { n: 2 }) }) }, del('a')],
      ['a transform', { transform: ({ id, n, type }) => ({ id, n, op: type }) }, { id: 'a', n: 'x', type: 'd' }],
    ])('%s gives the delete, for a request and a job', async (_, apiOptions, record) => {
      const { write, api } = await start(definition, options, apiOptions);
      expect(await write([record, { id: 'a', n: 2 }])).toBe('1 0 1 0');
      const { jobRecordId } = await api.submitJob([record], { principal: 'p', key: newKey() });
      await runJob(api, jobRecordId);
      expect((await api.getJob(jobRecordId)).result).toEqual({ inserted: 0, updated: 0, deleted: 1, unchanged: 0 });
    });

    test.each([
      ['a schema', { schema: row }],
      ['a transform', { transform: ({ id, n }) => ({ id, n }), around: (_, run) => run() }],
    ])('%s that drops the mark does not turn a delete into an upsert', async (_, apiOptions) => {
      const { api, write, stored } = await start(definition, options, apiOptions);
      for (const mark of ['op', 'OP']) {
        const failure = await api.process([{ id: 'a', n: 2, [mark]: 'd' }], { principal: 'p' }).catch((error) => error);
        expect(failure.cause?.message).toMatch(/dropped the member "op"/);
      }
      expect([await write([{ id: 'b', n: 2, op: 'c' }]), await stored()]).toEqual(['1 0 0 0', ['(a,1)', '(b,2)']]);
    });
  });

  test('jobs that wait together run in order, and each has its own receipt', async () => {
    const { submit, startWorker, waitFor, api, stored } = await start('id text PRIMARY KEY, n int', HARD);
    const ids = [];
    for (let n = 0; n < 9; n++) ids.push(await submit([n % 2 ? del('a') : { id: 'a', n }]));
    startWorker();
    await waitFor(ids.at(-1), 'SUCCEEDED');
    const jobs = await Promise.all(ids.map((id) => api.getJob(id)));
    expect(jobs.map(({ result }) => `${result.inserted}${result.deleted}`).join()).toBe('10,01,10,01,10,01,10,01,10');
    expect(await stored()).toEqual(['(a,8)']);
  });
});

describe.runIf(hasPostgres)('deletes on a server', () => {
  const db = useDatabase('postgres');
  const deadlocks = async (pool) => {
    await Promise.all(times(4, () => pool.query('SELECT pg_stat_force_next_flush(), pg_sleep(0.02)')));
    return (await db.query('SELECT deadlocks::int FROM pg_stat_database WHERE datname = current_database()'))[0]
      .deadlocks;
  };

  test.each([
    ['hard', HARD],
    ['soft', SOFT],
    ['versioned', VERSIONED],
    ['skipping', { ...HARD, onConflict: { key: ['id'], action: 'skip' } }],
  ])('never deadlock on %s deletes', async (_, options) => {
    const pool = db.newPool({ max: 4 });
    const table = await db.createTable('id text PRIMARY KEY, v int, n int, gone boolean');
    const target = tableTarget({ table, ignoreExtraMembers: true, ...options });
    const { api } = await serve({ store: postgresStore(pool), target });
    const random = seededRandom(1);
    const change = (id, v) => (random(3) ? { id: `r${id}`, v, n: v } : del(`r${id}`, { v }));
    async function send(_, client) {
      for (let round = 0; round < 12; round++) {
        // Every third batch repeats keys, and is written in parts.
        const records = times(200, (at) => change(round % 3 ? at : random(200), round));
        await api.process(records, { principal: `p${client}`, key: newKey() });
      }
    }
    await Promise.all(times(4, () => 0).map(send));
    expect(await deadlocks(pool)).toBe(0);
  });

  test.each([
    ['hard', HARD, []],
    ['soft', SOFT, ['(a,,2,t)']],
    ['versioned', VERSIONED, ['(a,1,2,t)']],
  ])('a %s delete waits for an update of its row, and then takes effect', async (_, options, rows) => {
    const definition = 'id text PRIMARY KEY, v int, n int, gone boolean';
    const { write, table, stored } = await serveTable(db, definition, options);
    await write([{ id: 'a' }]);
    const rival = await db.newPool().connect();
    await rival.query(`BEGIN; UPDATE ${table} SET n = 1; UPDATE ${table} SET n = 2`);
    const deleting = write([del('a', { v: 1 })]);
    await expect.poll(() => db.count('pg_locks WHERE NOT granted')).toBe(1);
    await rival.query('COMMIT').finally(() => rival.release());
    expect([await deleting, await stored()]).toEqual(['0 0 1 0', rows]);
  });

  test.each([
    ['deletes', (n) => [del(`r${n - 1}`), { id: `r${n}`, n }], '1 0 1 0'],
    ['partial records', (n) => [{ id: `r${n - 1}` }, { id: `r${n}`, n }], '1 0 0 1'],
  ])('a statement with %s is prepared, and uses the index of a table that was empty', async (_, batch, counts) => {
    const pool = db.newPool({ max: 1 });
    // Triggers must get the settings that the host has made.
    await pool.query('SET jit = off');
    const hasOwnSettings = `ASSERT current_setting('enable_seqscan') = 'on' AND current_setting('jit') = 'off'`;
    const after = [
      'VACUUM ANALYZE %',
      `INSERT INTO % VALUES ('r0', 0)`,
      ...['ROW', 'STATEMENT'].flatMap((level) =>
        trigger('BEFORE INSERT OR DELETE', `${hasOwnSettings}; IF TG_OP = 'DELETE' THEN RETURN OLD; END IF`, level),
      ),
    ];
    const options = { ...HARD, after };
    const { write, table } = await serveTable(db, 'id text PRIMARY KEY, n int NOT NULL', options, {
      store: postgresStore(pool),
    });
    async function countScans() {
      await pool.query('SELECT pg_stat_force_next_flush()');
      return (await pool.query('SELECT pg_stat_get_numscans($1::regclass) AS scans', [table])).rows[0].scans;
    }
    await write(batch(1));
    const before = await countScans();
    for (let n = 2; n < 10; n++) expect(await write(batch(n))).toBe(counts);
    expect(await countScans()).toBe(before);
    const runs = 'SELECT (generic_plans + custom_plans)::int AS runs FROM pg_prepared_statements WHERE statement ~ $1';
    expect((await pool.query(runs, [table])).rows).toEqual([{ runs: 8 }]);
  });

  test('a delete that no policy allows fails, and is not counted as unchanged', async () => {
    const role = uniqueName('etl_role');
    onTestFinished(() => db.query(`DROP OWNED BY ${role}; DROP ROLE ${role}`));
    const after = [
      `CREATE ROLE ${role}; GRANT ALL ON % TO ${role}; ALTER TABLE % ENABLE ROW LEVEL SECURITY`,
      `CREATE POLICY own ON % USING (id <> 'hidden'); CREATE POLICY few ON % AS RESTRICTIVE FOR DELETE USING (id = 'a')`,
      `INSERT INTO % VALUES ('a'), ('b'), ('hidden')`,
    ];
    const around = ({ tx }, run) => tx.query(`SET LOCAL ROLE ${role}`).then(run);
    const { write, skip, reports } = await serveTable(db, 'id text PRIMARY KEY, n int', { ...HARD, after }, { around });
    expect(await write([del('a'), del('hidden'), del('x')])).toBe('0 0 1 2');
    expect(await skip([del('b')])).toBe('etl_target_failure');
    expect(reports.at(-1).cause.message).toContain('no policy');
  });

  test('a shuffled change feed, sent partly twice, leaves the live rows equal to its source', async () => {
    const { definition, options, batches, source } = makeFeed({ changes: 3_000, batchSize: 50, seed: 7 });
    const { write, table } = await serveTable(db, definition, options);
    const send = async () => {
      for (let batch = batches.pop(); batch; batch = batches.pop())
        expect(await write(batch.records, { key: batch.key })).toMatch(/^\d+ \d+ \d+ \d+$/);
    };
    await Promise.all(times(4, send));
    const live = await db.query(`SELECT id, email, plan FROM ${table} WHERE deleted_at IS NULL ORDER BY id`);
    expect(live).toEqual(source);
  });
});
