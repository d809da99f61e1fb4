// The rule of tableTarget: a batch leaves the table as its records would, sent one at a time in order through
// INSERT … ON CONFLICT, where a missing member is left alone.
import { tableTarget } from 'etl-contract/postgres';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { hasPostgres, uniqueName, useDatabase } from '../support/database.js';
import { seededRandom } from '../support/random.js';
import { serve, times } from '../support/serve.js';
import { sendAnyWay } from '../support/tables.js';

const SEEDS = Number(process.env.MODEL_SEEDS ?? 48);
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

/** Writes one record, and gives whether the table took it. */
async function writeOne(table, { key, action, newerBy }, record) {
  const sent = { ...record, ...(record.j != null && { j: JSON.stringify(record.j) }) };
  delete sent.id;
  const [old] =
    action === 'update' ? await db.query(`SELECT n, t, j::text, ref FROM ${table} WHERE ${key.finds}`, [sent.k]) : [];
  const row = { ...old, ...sent };
  const names = Object.keys(row);
  const changes = Object.keys(sent)
    .filter((name) => name !== 'k')
    .map((name) => `${name} = excluded.${name}`);
  const isNewer = newerBy
    ? 'n' in sent
      ? 'WHERE excluded.n > s.n OR s.n IS NULL AND excluded.n IS NOT NULL'
      : 'WHERE false'
    : '';
  const resolution = action === 'update' && changes.length > 0 ? `UPDATE SET ${changes} ${isNewer}` : 'NOTHING';
  try {
    await connection.query(
      `INSERT INTO ${table} AS s (${names}) VALUES (${names.map((_, at) => `$${at + 1}`)})
      ${action ? `ON CONFLICT ${key.on} ${key.where ?? ''} DO ${resolution}` : ''}`,
      Object.values(row),
    );
  } catch (error) {
    if (!/^23/.test(error.code)) throw error;
    return false;
  }
  return true;
}

/** Writes the records one at a time, and gives what became of each. */
async function writeEach(table, plan, records) {
  const outcomes = [];
  let before = await rowsOf(table);
  for (const record of records) {
    if (await writeOne(table, plan, record)) {
      const after = await rowsOf(table);
      outcomes.push(
        after.length > before.length ? 'inserted' : after.join() === before.join() ? 'unchanged' : 'updated',
      );
      before = after;
    } else outcomes.push('rejected');
  }
  return outcomes;
}

test.for(times(SEEDS, (seed) => seed))('a batch equals its records one at a time (seed %i)', async (seed, { skip }) => {
  const random = seededRandom(seed + 1);
  const pick = (items) => items[random(items.length)];
  const key = keys[seed % keys.length];
  if (key.needsIcu && !hasIcu) skip();
  const action = ['update', 'skip', 'update', undefined][Math.floor(seed / keys.length) % 4];
  const plan = { key, action, newerBy: action === 'update' && random(3) === 0 ? 'n' : undefined };
  // The constraints behind a view are not known, so its records break none.
  const rule = (...choices) => (key.isView ? '' : pick(choices));
  const hasSecondIndex = action !== 'update' && !key.isPartitioned;
  const definition = `k ${key.type}, n int ${pick(['', 'DEFAULT 2'])} ${rule('', 'NOT NULL', 'CHECK (n <> 3)')},
    t ${pick(['text', `text DEFAULT 'none'`, 'label'])} ${rule('', '', 'NOT NULL', `CHECK (t <> 'x' OR n > 1)`)}, j json,
    ref int ${rule('', 'REFERENCES parents')}, u int ${hasSecondIndex ? rule('', 'UNIQUE') : ''}, gone boolean NOT NULL DEFAULT false`;
  const [table, model] = [await createTable(key, action, definition), await createTable(key, action, definition)];

  const onConflict = action && { key: ['k'], action, newerBy: plan.newerBy };
  const target = tableTarget({ table, columns: ['k', ...Object.keys(pools)], ignoreExtraMembers: true, onConflict });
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
    }));
    const outcomes = await writeEach(model, plan, records);

    const count = (outcome) => outcomes.filter((each) => each === outcome).length;
    const bad = outcomes.flatMap((outcome, index) => (outcome === 'rejected' ? index : []));
    const counts = { inserted: count('inserted'), updated: count('updated'), unchanged: count('unchanged') };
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
