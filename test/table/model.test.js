// The rule of tableTarget: a batch leaves the table as its records would, sent one at a time in order through
// INSERT … ON CONFLICT, where a missing member is left alone. A delete is a DELETE, or under `softDelete` an UPDATE.
import { tableTarget } from 'etl-contract/postgres';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { hasPostgres, uniqueName, useDatabase } from '../support/database.js';
import { seededRandom } from '../support/random.js';
import { serve, times } from '../support/serve.js';
import { sendAnyWay } from '../support/tables.js';

const SEEDS = Number(process.env.MODEL_SEEDS ?? 84);
const db = useDatabase();

const uuid = (letter) => `${letter.repeat(8)}-0000-0000-0000-000000000000`;
const words = ['a', 'A', 'b', 'B', 'c', 'd'];

/** `finds` is the condition on a stored row for the key `$1`. */
const keys = [
  { type: 'text', values: words, on: '(k)', finds: 'k = $1' },
  { type: 'integer', values: [1, '1', 2, 3, -4], on: '(k)', include: 'INCLUDE (n)', finds: 'k = $1' },
  { type: 'numeric', values: ['1', '1.0', '1.00', '2', '3.5'], on: '(k)', finds: 'k = $1' },
  { type: 'uuid', values: ['a', 'A', 'b', 'c'].map(uuid), on: '(k)', finds: 'k = $1' },
  {
    type: 'timestamptz',
    values: ['2026-01-01T10:00Z', '2026-01-01T11:00+01', '2026-01-02T10:00Z'],
    on: '(k)',
    finds: 'k = $1',
  },
  { type: 'varchar(5)', values: words, on: '(lower(k))', finds: 'lower(k) = lower($1)' },
  {
    type: 'text',
    values: [...words, null, null],
    on: '(k)',
    include: 'NULLS NOT DISTINCT',
    finds: 'k IS NOT DISTINCT FROM $1',
  },
  { type: 'text', values: words, on: '(k)', where: 'WHERE NOT gone', finds: 'k = $1 AND NOT gone' },
  { type: 'text', values: words, on: '(k COLLATE any_case)', finds: 'k COLLATE any_case = $1', needsIcu: true },
  { type: 'text', values: words, on: '(k)', finds: 'k = $1', isPartitioned: true },
  { type: 'text', values: words, on: '(k)', finds: 'k = $1', hasTrigger: true },
  { type: 'text', values: words, on: '(k)', finds: 'k = $1', isView: true },
];
const pools = {
  n: [1, 2, 3, 4, null],
  t: ['x', 'y', '', 'a,"b"\\', null],
  j: [{ a: 1 }, [1], 'x', null],
  ref: [1, 1, 1, 2, 2, 7, null],
  u: [1, 2, 3, 4, 5, 6, null],
};

let hasIcu;
beforeAll(async () => {
  await db.query('CREATE TABLE parents (id int PRIMARY KEY)');
  await db.query('INSERT INTO parents VALUES (1), (2)');
  await db.query(`CREATE DOMAIN label AS text DEFAULT 'plain'`);
  await db.query(`CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN NEW.t := upper(NEW.t); RETURN CASE WHEN NEW.k <> 'd' THEN NEW END; END $$`);
  hasIcu = (await db.count(`pg_collation WHERE collprovider = 'i'`)) > 3;
  if (hasIcu)
    await db.query(
      `CREATE COLLATION any_case (provider = icu, locale = '@colStrength=secondary', deterministic = false)`,
    );
});

/** The model keeps one connection, since a pool would replace its own after each record that the table refuses. */
let connection;
beforeAll(async () => {
  connection = hasPostgres ? await db.client.connect() : db.client;
});
afterAll(() => connection.release?.());

async function createTable(key, action, definition) {
  const table = uniqueName('t');
  await db.query(`CREATE TABLE ${table} (${definition}) ${key.isPartitioned ? 'PARTITION BY HASH (k)' : ''}`);
  for (const n of key.isPartitioned ? [0, 1] : []) {
    await db.query(`CREATE TABLE ${table}_${n} PARTITION OF ${table} FOR VALUES WITH (MODULUS 2, REMAINDER ${n})`);
  }
  if (action) await db.query(`CREATE UNIQUE INDEX ON ${table} ${key.on} ${key.include ?? ''} ${key.where ?? ''}`);
  if (key.hasTrigger)
    await db.query(`CREATE TRIGGER shout BEFORE INSERT ON ${table} FOR EACH ROW EXECUTE FUNCTION shout()`);
  if (!key.isView) return table;
  await db.query(`CREATE VIEW ${table}_view AS SELECT * FROM ${table}`);
  return `${table}_view`;
}

const rowsOf = async (table) =>
  (await db.query(`SELECT whole::text AS row FROM ${table} whole`)).map(({ row }) => row).sort();

/** Deletes the row of one record, and gives what became of the record. */
async function deleteOne(table, { key, newerBy, softDelete }, { k, n }) {
  if (!newerBy) {
    const change = softDelete ? `UPDATE ${table} SET gone = true WHERE NOT gone AND` : `DELETE FROM ${table} WHERE`;
    const { rows } = await connection.query(`${change} ${key.finds} RETURNING k`, [k]);
    return rows.length > 0 ? 'deleted' : 'unchanged';
  }
  if (n == null) return 'rejected';
  const [old] = await db.query(`SELECT t FROM ${table} WHERE ${key.finds}`, [k]);
  const { rows } = await connection.query(
    `INSERT INTO ${table} AS s (k, n, gone, t) VALUES ($1, $2, true, ${old ? '$3' : key.isView ? 'NULL' : 'DEFAULT'})
    ON CONFLICT ${key.on} DO UPDATE SET gone = true, n = $2 WHERE s.n IS NULL OR s.n < $2 OR s.n = $2 AND NOT s.gone RETURNING k`,
    [k, n, ...Object.values(old ?? {})],
  );
  return old && rows.length > 0 ? 'deleted' : 'unchanged';
}

/** Inserts or updates the row of one record. */
async function writeOne(table, { key, action, newerBy, softDelete }, record) {
  const sent = {
    ...record,
    ...(record.j != null && { j: JSON.stringify(record.j) }),
    ...(softDelete && { gone: false }),
  };
  delete sent.id;
  const mayUpdate = action === 'update' || softDelete;
  const [old] = mayUpdate ? await db.query(`SELECT n, t, j::text, ref FROM ${table} WHERE ${key.finds}`, [sent.k]) : [];
  const row = { ...old, ...sent };
  const names = Object.keys(row);
  const changes = Object.keys(sent)
    .filter((name) => name !== 'k')
    .map((name) => `${name} = excluded.${name}`);
  const isNewer = newerBy
    ? 'n' in sent
      ? 'WHERE excluded.n > s.n OR s.n IS NULL AND excluded.n IS NOT NULL'
      : 'WHERE false'
    : action === 'skip'
      ? 'WHERE s.gone'
      : '';
  const resolution = mayUpdate && changes.length > 0 ? `UPDATE SET ${changes} ${isNewer}` : 'NOTHING';
  await connection.query(
    `INSERT INTO ${table} AS s (${names}) VALUES (${names.map((_, at) => `$${at + 1}`)})
      ${action ? `ON CONFLICT ${key.on} ${key.where ?? ''} DO ${resolution}` : ''}`,
    Object.values(row),
  );
}

function asRejected(error) {
  if (!/^23/.test(error.code)) throw error;
  return 'rejected';
}

/** Writes the records one at a time, and gives what became of each. */
async function writeEach(table, plan, records) {
  const outcomes = [];
  let before = await rowsOf(table);
  for (const record of records) {
    const outcome = await (record.op === 'd' ? deleteOne : writeOne)(table, plan, record).catch(asRejected);
    const after = await rowsOf(table);
    outcomes.push(
      outcome ?? (after.length > before.length ? 'inserted' : after.join() === before.join() ? 'unchanged' : 'updated'),
    );
    before = after;
  }
  return outcomes;
}

test.for(times(SEEDS, (seed) => seed))('a batch equals its records one at a time (seed %i)', async (seed, { skip }) => {
  const random = seededRandom(seed + 1);
  const pick = (items) => items[random(items.length)];
  const key = keys[seed % keys.length];
  if (key.needsIcu && !hasIcu) skip();
  const turn = Math.floor(seed / keys.length) % 7;
  const deletes = ['hard', 'soft', key.where ? 'soft' : 'versioned'][turn - 4];
  const action =
    deletes === 'versioned'
      ? 'update'
      : deletes
        ? pick(['update', 'update', 'skip'])
        : ['update', 'skip', 'update'][turn];
  const newerBy = (deletes ? deletes === 'versioned' : action === 'update' && random(3) === 0) ? 'n' : undefined;
  const softDelete = deletes && deletes !== 'hard' ? 'gone' : undefined;
  const plan = { key, action, newerBy, softDelete };
  // The constraints behind a view are not known, so its records break none.
  const rule = (...choices) => (key.isView ? '' : pick(choices));
  const hasSecondIndex = action !== 'update' && !deletes && !key.isPartitioned;
  // The blank of a deleted row that is new has a test of its own.
  const notNull = deletes === 'versioned' ? '' : 'NOT NULL';
  const definition = `k ${key.type}, n int ${pick(['', 'DEFAULT 2'])} ${rule('', 'NOT NULL', 'CHECK (n <> 3)')},
    t ${pick(['text', `text DEFAULT 'none'`, 'label'])} ${rule('', '', notNull, `CHECK (t <> 'x' OR n > 1)`)}, j json,
    ref int ${rule('', 'REFERENCES parents')}, u int ${hasSecondIndex ? rule('', 'UNIQUE') : ''}, gone boolean NOT NULL DEFAULT false`;
  const [table, model] = [await createTable(key, action, definition), await createTable(key, action, definition)];

  const onConflict = action && { key: ['k'], action, newerBy };
  const deleteWhen = deletes && { member: 'op', is: 'd' };
  const columns = ['k', ...Object.keys(pools)];
  const target = tableTarget({ table, columns, ignoreExtraMembers: true, onConflict, deleteWhen, softDelete });
  const wrapper = (records, context) => target(records, context);
  const isWrapped = random(3) === 0;
  const { api } = await serve({ store: db.store, target: isWrapped ? wrapper : target });

  for (let round = 0; round < 6; round++) {
    const isSparse = random(2);
    const members = () =>
      Object.entries(pools)
        .filter(() => !isSparse || random(3))
        .map(([name, pool]) => [name, pick(pool)]);
    const isLong = round === 5 && seed % 5 === 0;
    const records = times(isLong ? 300 : 1 + random(pick([2, 4, 12])), () => ({
      id: 'r',
      k: isLong && random(2) ? key.values[0] : pick(key.values),
      ...Object.fromEntries(members()),
      ...(deletes && random(isLong ? 100 : 3) === 0 && { op: 'd' }),
    }));
    const outcomes = await writeEach(model, plan, records);

    const count = (outcome) => outcomes.filter((each) => each === outcome).length;
    const bad = outcomes.flatMap((outcome, index) => (outcome === 'rejected' ? index : []));
    const counts = { inserted: count('inserted'), updated: count('updated'), unchanged: count('unchanged') };
    if (deletes) counts.deleted = count('deleted');
    const facts = JSON.stringify({ definition, plan, records });
    if (bad.length > 0) {
      const before = await rowsOf(table);
      const { refused } = await sendAnyWay(api, random, records, 'refuse');
      expect(refused?.length, facts).toBeGreaterThan(0);
      expect([refused.filter((index) => !bad.includes(index)), await rowsOf(table)], facts).toEqual([[], before]);
    }
    const answer = await sendAnyWay(api, random, records, bad.length > 0 || random(2) ? 'skip' : 'refuse');
    expect({ ...answer, rows: await rowsOf(table) }, facts).toEqual({
      rejected: bad,
      // A target of one's own is not called when no record is left.
      result: isWrapped && bad.length === records.length ? undefined : counts,
      rows: await rowsOf(model),
    });
    if (key.where) for (const each of [table, model]) await db.query(`UPDATE ${each} SET gone = true WHERE k < 'b'`);
  }
});

const ON_DELETE = ['ON DELETE CASCADE', 'ON DELETE SET NULL', 'ON DELETE RESTRICT', 'INITIALLY DEFERRED'];

test.for(times(SEEDS / 7, (seed) => seed))(
  'deletes in a tree keep their place in the batch (seed %i)',
  async (seed) => {
    const random = seededRandom(seed + 1);
    const [table, model] = [uniqueName('t'), uniqueName('t')];
    for (const each of [table, model]) {
      await db.query(`CREATE TABLE ${each} (k int PRIMARY KEY, n int CHECK (n > 0), t text, j json,
      ref int REFERENCES ${each} ${ON_DELETE[seed % 4]})`);
    }
    const plan = { key: keys[1], action: 'update' };
    const options = { columns: ['k', 'n', 'ref'], ignoreExtraMembers: true, deleteWhen: { member: 'op', is: 'd' } };
    const target = tableTarget({ table, onConflict: { key: ['k'], action: 'update' }, ...options });
    const { api } = await serve({ store: db.store, target });

    for (let round = 0; round < 4; round++) {
      const change = () => (random(4) ? { n: random(12), ref: random(4) ? random(8) : null } : { op: 'd' });
      const tried = times(25, () => ({ id: 'r', k: random(8), ...change() }));
      const outcomes = await writeEach(model, plan, tried);
      // A batch may accept a record whose foreign key a later one satisfies, so only those that break the check stay in it.
      const records = tried.filter(({ n }, at) => outcomes[at] !== 'rejected' || n === 0);
      const { rejected } = await sendAnyWay(api, random, records, 'skip');
      expect({ rejected, rows: await rowsOf(table) }, JSON.stringify(records)).toEqual({
        rejected: records.flatMap(({ n }, at) => (n === 0 ? at : [])),
        rows: await rowsOf(model),
      });
    }
  },
);
