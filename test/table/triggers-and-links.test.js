import { tableTarget } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { engines, uniqueName, useDatabase } from '../support/database.js';
import { serve, times } from '../support/serve.js';
import { serveTable, trigger, upsertBy } from '../support/tables.js';

const beforeInsert = (body) => trigger('BEFORE INSERT', body);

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
    const TREE = 'id text PRIMARY KEY, parent text, q int CHECK (q > 0)';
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
        TREE,
        { after: lowered },
        'a>B b>C orphan>none c',
        '/2/parent constraint_foreign_key',
      ],
      [
        'after a bad record of that key',
        TREE,
        { after: link(), onConflict: upsertBy('id') },
        'p! c>p p',
        '/0/q constraint_check',
      ],
      [
        'in a ring with a bad repeat',
        TREE,
        { after: link('INITIALLY DEFERRED'), onConflict: upsertBy('id') },
        'a>b b>a a!',
        '/2/q constraint_check',
      ],
      [
        'in a ring with a repeat that is an orphan',
        TREE,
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
});
