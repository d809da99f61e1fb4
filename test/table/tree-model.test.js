// Records that point to each other, in any order. A success has every record in the table or in `rejected`, and rejects
// only those that are bad or hang on a bad one, also while a rival commits a parent that the batch lacks.
import { postgresStore } from 'etl-contract/postgres';
import { expect, test } from 'vitest';
import { hasPostgres, useDatabase } from '../support/database.js';
import { seededRandom } from '../support/random.js';
import { times } from '../support/serve.js';
import { sendAnyWay, serveTable, trigger } from '../support/tables.js';

const SEEDS = Number(process.env.MODEL_SEEDS ?? 36);
const db = useDatabase();

/** The indexes of the records that cannot be stored, where the table already has the rows with these ids. */
function badAmong(records, storedIds) {
  let good = records.filter(({ v }) => v > 0);
  for (let before; good.length !== before; ) {
    before = good.length;
    const ids = new Set([null, ...storedIds, ...good.map(({ id }) => id.toLowerCase())]);
    good = good.filter(({ up }) => ids.has(up));
  }
  return records.flatMap((record, index) => (good.includes(record) ? [] : index));
}

/** A pool that lets `rival` run to its end just before the round trip with the number `pool.rivalAt`. */
function poolWithRival(rival) {
  const pool = db.newPool();
  return pool.on('connect', (client) => {
    const query = client.query.bind(client);
    client.query = (...args) => (pool.rivalAt-- === 0 ? rival().then(() => query(...args)) : query(...args));
  });
}

test.runIf(hasPostgres).for(times(SEEDS, (seed) => seed))('no record of a tree is lost (seed %i)', async (seed) => {
  const random = seededRandom(seed + 1);
  const pick = (items) => items[random(items.length)];
  const action = [undefined, 'skip', 'update'][seed % 3];
  const changesKeys = seed % 2 === 0;
  const after = [
    `ALTER TABLE % ADD FOREIGN KEY (up) REFERENCES % ${pick(['', '', 'INITIALLY DEFERRED'])}`,
    ...(changesKeys ? trigger('BEFORE INSERT', 'NEW.id := lower(NEW.id)') : []),
  ];
  const options = { columns: ['id', 'up', 'v'], onConflict: action && { key: ['id'], action }, after };
  const pool = poolWithRival(() => db.query(`INSERT INTO ${table} VALUES ('late')`));
  const definition = 'id text PRIMARY KEY, up text, v int CHECK (v > 0)';
  const { api, table } = await serveTable(db, definition, options, { store: postgresStore(pool) });

  for (const onInvalid of ['refuse', 'skip', 'refuse', 'skip']) {
    const size = pick([5, 60, 300]);
    const [badPercent, latePercent] = [pick([0, 0, 2, 30]), pick([0, 10, 40])];
    const parentOf = (n) => (n === 0 || !random(8) ? null : `r${pick([n - 1, random(n)])}`);
    const records = times(size, (n) => ({
      id: changesKeys && random(2) ? `R${n}` : `r${n}`,
      up: random(100) < latePercent ? 'late' : random(100) < badPercent / 2 ? 'none' : parentOf(n),
      v: random(100) < badPercent ? pick([0, 0, 'x']) : 1 + n,
    }));
    if (!changesKeys && random(2)) records[0].up = `r${random(size)}`;
    const rankOf = pick([(n) => n, (n) => -n, () => random(size)]);
    const ranks = new Map(records.map((record, n) => [record, rankOf(n)]));
    records.sort((a, b) => ranks.get(a) - ranks.get(b));

    await db.query(`TRUNCATE ${table}`);
    pool.rivalAt = random(20);
    const { refused, rejected } = await sendAnyWay(api, random, records, onInvalid);
    pool.rivalAt = -1;

    const facts = JSON.stringify({ action, after, onInvalid, records });
    const stored = await db.query(`SELECT * FROM ${table} WHERE id <> 'late' ORDER BY v`);
    const [mayBeBad, surelyBad] = [badAmong(records, []), badAmong(records, ['late'])];
    expect(
      (refused ?? rejected).filter((index) => !mayBeBad.includes(index)),
      facts,
    ).toEqual([]);
    if (refused) expect([onInvalid, refused.length > 0, stored], facts).toEqual(['refuse', true, []]);
    else
      expect(
        surelyBad.filter((index) => !rejected.includes(index)),
        facts,
      ).toEqual([]);
    const kept = refused ? [] : records.filter((_, index) => !rejected.includes(index));
    const expected = kept.map((record) => ({ ...record, id: record.id.toLowerCase() })).sort((a, b) => a.v - b.v);
    expect(stored, facts).toEqual(expected);
  }
});
