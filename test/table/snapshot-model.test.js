// Night after night, a source's people come, go, change their key, take free emails and point to each other. Its export is
// shuffled and cut into parts, and some of its records are repeated. The table must end equal to the source, or, if the export
// has been spoilt, stay as it was.
import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { seededRandom } from '../support/random.js';
import { times } from '../support/serve.js';
import { serveSnapshots } from '../support/snapshots.js';
import { upsertBy } from '../support/tables.js';

const SEEDS = Number(process.env.MODEL_SEEDS ?? 6);
const NIGHTS = 5;
const REFERENCES = [
  '',
  'ON DELETE RESTRICT',
  'ON DELETE CASCADE',
  'ON DELETE SET NULL (boss)',
  'INITIALLY DEFERRED',
  'DEFERRABLE',
];
const db = useDatabase();

/** The source on the next night. An email that someone leaves behind may go to anyone, but never in a ring. */
function nextNight(people, night, random) {
  const stay = people.filter(() => random(5) > 0).map((person) => ({ ...person }));
  const freeEmails = people.map(({ email }) => email).filter((email) => !stay.some((each) => each.email === email));
  const next = [...stay, ...times(1 + random(8), (n) => ({ id: `p${night}-${n}`, email: null, boss: null, v: 0 }))];
  for (const person of next) {
    if (!person.email || !random(6)) {
      const left = person.email;
      person.email = (random(3) && freeEmails.shift()) || `${person.id}@${night}`;
      if (left) freeEmails.push(left);
    }
    const hasLostBoss = !next.some(({ id }) => id === person.boss);
    if (hasLostBoss || !random(5)) person.boss = random(4) ? next[random(next.length)].id : null;
    if (!random(4)) person.v++;
  }
  return next;
}

function exportOf(people, random) {
  const records = [];
  for (const person of people) records.splice(random(records.length + 1), 0, person);
  for (const person of people.filter(() => !random(8))) {
    records.splice(random(records.indexOf(person) + 1), 0, { ...person, v: -1 });
  }
  return records;
}

function partsOf(records, random) {
  const left = [...records];
  const parts = [];
  while (left.length > 0) parts.push(left.splice(0, 1 + random(12)));
  return parts;
}

test.for(times(SEEDS, (seed) => seed))('the table ends equal to its source (seed %i)', async (seed) => {
  const random = seededRandom(seed + 1);
  const softDelete = random(3) ? undefined : 'gone';
  const after = [
    `ALTER TABLE % ADD FOREIGN KEY (tenant, boss) REFERENCES % ${REFERENCES[seed % REFERENCES.length]}`,
    'CREATE UNIQUE INDEX ON % (tenant, email) WHERE gone IS NULL',
    `INSERT INTO % (tenant, id, email) VALUES ('other', 'p0-0', 'p0-0@0')`,
  ];
  const definition =
    'tenant text, id text, email text, boss text, v int, gone timestamptz, n serial, PRIMARY KEY (tenant, id)';
  const options = { columns: ['id', 'email', 'boss', 'v'], principalColumn: 'tenant', softDelete, after };
  const server = await serveSnapshots(db, definition, { ...options, onConflict: upsertBy(['tenant', 'id']) });
  const live = (columns) =>
    db.query(
      `SELECT ${columns} FROM ${server.table} WHERE tenant = 'tenant-a' AND gone IS NULL ORDER BY id COLLATE "C"`,
    );

  let people = [];
  for (let night = 0; night < NIGHTS; night++) {
    const next = nextNight(people, night, random);
    const records = exportOf(next, random);
    const missing = people.filter(({ id }) => !next.some((each) => each.id === id)).length;
    const facts = JSON.stringify({ softDelete, people, records });
    const [before, serials] = [await server.stored(), await live('id, n')];

    const at = random(records.length + 1);
    const spoilt = records.toSpliced(at, 0, { id: 'bad', boss: 'nobody' });
    expect(await server.snapshot(partsOf(spoilt, random)), facts).toContain(`/${at}/boss constraint_foreign_key`);
    if (missing > 0) expect(await server.snapshot([records], { maxMissing: missing - 1 })).toBe(`${missing} missing`);
    expect(await server.stored(), facts).toEqual(before);

    const outcome = await server.snapshot(partsOf(records, random), { maxMissing: missing });
    const [inserted, updated, unchanged, removed] = outcome.split(' ').map(Number);
    expect([inserted, inserted + updated + unchanged, removed], `${outcome} ${facts}`).toEqual([
      next.length - people.length + missing,
      records.length,
      missing,
    ]);
    expect(await live('id, email, boss, v'), facts).toEqual(next.toSorted((a, b) => (a.id < b.id ? -1 : 1)));
    // A row that stays was never deleted and inserted again.
    const stayed = serials.filter(({ id }) => next.some((each) => each.id === id));
    expect(await live('id, n'), facts).toEqual(expect.arrayContaining(stayed));
    people = next;
  }
  expect(await db.count(`${server.table} WHERE tenant = 'other' AND gone IS NULL`)).toBe(1);
});
