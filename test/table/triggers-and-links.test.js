import { tableTarget } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { engines, uniqueName, useDatabase } from '../support/database.js';
import { newKey, serve, times } from '../support/serve.js';
import { serveTable, trigger, upsertBy } from '../support/tables.js';

const TREE = 'id text PRIMARY KEY, up text, v int CHECK (v > 0)';
const LINK = 'ALTER TABLE % ADD FOREIGN KEY (up) REFERENCES %';
const columns = ['id', 'up', 'v'];
const beforeInsert = (body) => trigger('BEFORE INSERT', body);
const lowerIds = () => beforeInsert('NEW.id := lower(NEW.id)');

describe.each(engines)('on %s', (engine) => {
  const db = useDatabase(engine);

  test('a trigger never works twice on a stored member of a JSON column', async () => {
    const { write, stored } = await serveTable(db, `id text PRIMARY KEY, data jsonb CHECK (data <> 'null')`, {
      jsonColumn: 'data',
      onConflict: upsertBy('id'),
      after: beforeInsert(`IF NEW.data ? 'n' THEN NEW.data['n'] := to_jsonb(NEW.data['n']::int + 1); END IF`),
    });
    expect([await write([{ id: 'a', n: 1 }]), await write([{ id: 'a' }])]).toEqual(['1 0 0', '0 0 1']);
    expect(await stored()).toEqual([expect.stringContaining('""n"": 2')]);
  });

  test('partial records keep their own members where a trigger changes their keys', async () => {
    const { write, stored } = await serveTable(db, 'id text PRIMARY KEY, name text, phone text', {
      columns: ['id', 'name', 'phone'],
      onConflict: upsertBy('id'),
      after: beforeInsert('NEW.id := lower(NEW.id)'),
    });
    await write(['a', 'b', 'c'].map((id) => ({ id, name: 'old' })));
    expect(
      await write([
        { id: 'A', name: 'new' },
        { id: 'a', phone: '1' },
      ]),
    ).toBe('0 2 0');
    expect(await write([{ id: 'C', phone: '3' }, { id: 'B', name: null }, { id: 'D' }])).toBe('1 2 0');
    expect(await stored()).toEqual(['(a,new,1)', '(b,,)', '(c,old,3)', '(d,,)']);
  });

  test('a record whose generated key is NULL has no key', async () => {
    const definition = `data jsonb, sku text GENERATED ALWAYS AS (data ->> 'sku') STORED UNIQUE`;
    const { write, skip, stored } = await serveTable(db, definition, {
      jsonColumn: 'data',
      onConflict: upsertBy('sku'),
    });
    const batch = [{ id: 'a', sku: 's' }, { id: 'b' }, { id: 'c', sku: null }];
    const expected = '/1 missing_key,/2 missing_key';
    expect([await write(batch), await write([{ id: 'b' }]), await skip(batch)]).toEqual([
      expected,
      '/0 missing_key',
      expected,
    ]);
    expect(await stored()).toHaveLength(1);
  });

  describe('a record that points to a good one is not left out', () => {
    const FAMILY = 'id text PRIMARY KEY, parent text, q int CHECK (q > 0)';
    const link = (more = '') => `ALTER TABLE % ADD FOREIGN KEY (parent) REFERENCES % ${more}`;
    const lowered = [link(), ...beforeInsert('NEW.parent := lower(NEW.parent)')];
    /** Records from text such as `child>root bad!`. */
    const batch = (text) =>
      text.split(' ').map((each) => ({
        id: each.match(/\w+/)[0],
        parent: each.split('>')[1] ?? null,
        q: each.includes('!') ? 0 : 1,
      }));

    test.each([
      [
        'where a default gives the tenant',
        `tenant text DEFAULT 't', id text, parent text, q int CHECK (q > 0), PRIMARY KEY (tenant, id)`,
        { after: 'ALTER TABLE % ADD FOREIGN KEY (tenant, parent) REFERENCES %' },
        'child>root bad! root',
        '/1/q constraint_check',
      ],
      [
        'where a trigger mends the pointer',
        FAMILY,
        { after: lowered },
        'a>B b>C orphan>none c',
        '/2/parent constraint_foreign_key',
      ],
      [
        'after a bad record of that key',
        FAMILY,
        { after: link(), onConflict: upsertBy('id') },
        'p! c>p p',
        '/0/q constraint_check',
      ],
      [
        'in a ring with a bad repeat',
        FAMILY,
        { after: link('INITIALLY DEFERRED'), onConflict: upsertBy('id') },
        'a>b b>a a!',
        '/2/q constraint_check',
      ],
      [
        'in a ring with a repeat that is an orphan',
        FAMILY,
        { after: link('INITIALLY DEFERRED'), onConflict: upsertBy('id') },
        'a>b b>a a>none',
        '/2/parent constraint_foreign_key',
      ],
    ])('%s', async (_, definition, options, text, expected) => {
      const { write, skip } = await serveTable(db, definition, { columns: ['id', 'parent', 'q'], ...options });
      expect([await write(batch(text)), await skip(batch(text))]).toEqual([expected, expected]);
    });
  });

  test('a query of a calling target waits for the call, also where that fails and tries again', async () => {
    const [table, log] = [await db.createTable('id text, v int CHECK (v > 0)'), await db.createTable()];
    const write = tableTarget({ table, columns: ['id', 'v'] });
    const target = (records, context) =>
      Promise.all([write(records, context), context.tx.query(`INSERT INTO ${log} DEFAULT VALUES`)]);
    const { api } = await serve({ store: db.store, target });
    for (const change of ['SELECT', `ALTER TABLE ${table} ADD note text`]) {
      await db.query(change);
      const { ids } = await api.process(
        [
          { id: 'a', v: 1 },
          { id: 'b', v: 0 },
        ],
        { principal: 'p', onInvalid: 'skip' },
      );
      expect(ids).toEqual(['a']);
    }
    expect([await db.count(table), await db.count(log)]).toEqual([2, 2]);
  });

  test('a deferred constraint may share its name with one of another table', async () => {
    const [parents, name] = [await db.createTable('id text PRIMARY KEY'), uniqueName('fk')];
    await db.query(`INSERT INTO ${parents} VALUES ('a')`);
    const definition = `id text CONSTRAINT ${name} REFERENCES ${parents}`;
    await db.createTable(definition);
    const { write } = await serveTable(db, `${definition} INITIALLY DEFERRED`, { columns: ['id'] });
    expect(await write([{ id: 'a' }])).toBe('1 0 0');
  });

  test('a unique index names the record whose member only its condition reads', async () => {
    const { skip } = await serveTable(db, 'tenant text, id text, main boolean', {
      columns: ['id', 'main'],
      principalColumn: 'tenant',
      after: 'CREATE UNIQUE INDEX ON % (tenant) WHERE main',
    });
    expect(await skip(['a', 'b'].map((id) => ({ id, main: true })))).toBe('/1/main constraint_unique');
  });

  test('newerBy takes a domain over an enum', async () => {
    await db.query(`CREATE TYPE stage AS ENUM ('placed', 'paid')`);
    await db.query('CREATE DOMAIN known_stage AS stage');
    const options = { columns: ['id', 'stage'], onConflict: upsertBy('id', { newerBy: 'stage' }) };
    const { write } = await serveTable(db, 'id text PRIMARY KEY, stage known_stage', options);
    expect(await write(['placed', 'paid', 'placed'].map((stage) => ({ id: 'a', stage })))).toBe('1 1 1');
  });

  test('numbers in strings cannot grow past the limit either', async () => {
    const { write } = await serveTable(db, 'id text, v numeric[]', { columns: ['id', 'v'] });
    const send = (count) => write([{ id: 'a', v: times(count, () => '1e1000') }]);
    expect([await send(10), await send(5000)]).toEqual(['1 0 0', 'etl_payload_too_large']);
  });

  const start = (definition, more) => serveTable(db, definition, { columns: ['id', 'v'], ...more });

  test('many children of a parent whose key a trigger changes do not hide a bad record', async () => {
    const server = await serveTable(db, TREE, { columns, after: [LINK, ...lowerIds()] });
    const records = [
      ...times(20, (n) => ({ id: `c${n}`, up: 'p' })),
      ...[{ id: 'P' }, { id: 'grandchild', up: 'c0' }, { id: 'bad', v: 0 }],
      ...times(23, (n) => ({ id: `g${n}` })),
    ];
    server.startWorker();
    await server.waitFor(await server.submit(records), 'FAILED');
    expect([await server.write(records), await server.stored()]).toEqual(['/22/v constraint_check', []]);
    expect([await server.skip(records), await db.count(server.table)]).toEqual(['/22/v constraint_check', 45]);
  });

  test('valid records that need an order which only the table knows are all written', async () => {
    const options = { columns, onConflict: upsertBy('id'), after: [LINK, ...lowerIds()] };
    const { write, stored } = await serveTable(db, TREE, options);
    const records = [{ id: 'c', up: 'p' }, { id: 'P' }, { id: 'x', v: 1 }, { id: 'X', v: 2 }];
    expect([await write(records), await stored()]).toEqual(['3 1 0', ['(c,p,)', '(p,,)', '(x,,2)']]);
  });

  test('a record may point to a later one also where no query can see that', async () => {
    const records = [{ id: 'a', up: 'x-b' }, { id: 'b', up: 'x-c' }, { id: 'bad', v: 0 }, { id: 'c' }];
    const prefixed = await serveTable(db, TREE, {
      columns,
      after: [LINK, ...trigger('BEFORE INSERT', `NEW.id := 'x-' || NEW.id`)],
    });
    expect(await prefixed.skip(records)).toBe('/2/v constraint_check');
    const after = [LINK, 'ALTER TABLE % RENAME TO %_base', 'CREATE VIEW % AS SELECT * FROM %_base'];
    const view = await serveTable(db, TREE, { columns, after });
    expect(await view.skip(records.map((record) => ({ ...record, id: `x-${record.id}` })))).toBe(
      '/2/v constraint_check',
    );
  });

  test('a check still names its record where a trigger sends the row on to a table that inherits', async () => {
    const route = trigger('BEFORE INSERT', 'INSERT INTO %_part VALUES (NEW.*); RETURN NULL');
    const { skip } = await start('id text, v int CHECK (v > 0)', {
      after: ['CREATE TABLE %_part () INHERITS (%)', ...route],
    });
    expect(await skip([1, 0].map((v) => ({ id: 'a', v })))).toBe('/1/v constraint_check');
  });

  describe('an integrity error of a trigger', () => {
    const ONE_BAD = [1, 7, 2].map((v) => ({ id: 'a', v }));

    test.each([
      ['BEFORE INSERT', 'RAISE check_violation', '/1 constraint_check'],
      ['AFTER INSERT', `RAISE 'too high' USING ERRCODE = '23000', COLUMN = 'v'`, '/1/v constraint_check'],
      ['AFTER INSERT', 'RAISE foreign_key_violation', '/1 constraint_foreign_key'],
    ])('is the fault of its record if it is raised on purpose: %s, %s', async (when, raise, expected) => {
      const after = trigger(when, `IF NEW.v > 5 THEN ${raise}; END IF`);
      const { write, skip, table } = await start('id text, v int', { after });
      expect([await write(ONE_BAD), await skip(ONE_BAD), await db.count(table)]).toEqual([expected, expected, 2]);
    });

    test.each([
      ['an error of another class', `IF NEW.v > 5 THEN RAISE 'no'; END IF`],
      ['a division by zero', 'PERFORM 1 / (NEW.v - 7)'],
      ['a statement that breaks a constraint', 'INSERT INTO %_log VALUES (nullif(NEW.v, 7))'],
      ['a refusal of the whole statement', 'RAISE check_violation', 'STATEMENT'],
    ])('is no fault of a record if it is %s', async (_, body, level) => {
      const after = ['CREATE TABLE %_log (v int NOT NULL)', ...trigger('BEFORE INSERT', body, level)];
      const { write, skip } = await start('id text, v int', { after });
      expect([await write(ONE_BAD), await skip(ONE_BAD)]).toEqual(times(2, () => 'etl_target_failure'));
    });
  });

  test('rows that a rule drops are not inserted', async () => {
    const after = 'CREATE RULE quiet AS ON INSERT TO % WHERE NEW.v = 0 DO INSTEAD NOTHING';
    const { write } = await start('id text, v int', { after });
    const records = [1, 0, 2].map((v) => ({ id: 'a', v }));
    expect([await write(records), await write(records, { key: newKey() })]).toEqual(['2 0 1', '2 0 1']);
  });

  test('a record that a rule turns into two rows counts once', async () => {
    const after = [
      'CREATE TABLE %_log (v int)',
      'CREATE RULE twice AS ON INSERT TO % DO INSTEAD INSERT INTO %_log SELECT NEW.v FROM generate_series(1, 2)',
    ];
    const { write } = await start('id text, v int', { after });
    const records = [1, 2, 3].map((v) => ({ id: 'a', v }));
    expect([await write(records.slice(0, 1)), await write(records, { key: newKey() })]).toEqual(['1 0 0', '3 0 0']);
  });
});
