// A stream or a cursor keeps its connection busy until it has ended. Each test here has a pool of one connection.
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import QueryStream from 'pg-query-stream';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasPostgres } from '../support/database.js';
import { useOrm } from '../support/orms.js';
import { gate, newKey, serve } from '../support/serve.js';

const MANY_ROWS = 'SELECT generate_series(1, 50000)';
const SLOW_ROWS = `SELECT repeat('x', 9000), pg_sleep(0.01) FROM generate_series(1, 500)`;
const BUSY_SESSIONS = `pg_stat_activity
  WHERE datname = $1 AND backend_type = 'client backend' AND state <> 'idle' AND pid <> pg_backend_pid()`;

const ignore = () => {};
const hang = () => new Promise(ignore);
const start = (stream) => once(stream.on('error', ignore), 'readable');
const copyOut = (tx, rows) => tx.unsafe(`COPY (${rows}) TO STDOUT`).readable();
const stepsOf = (tx) => tx.unsafe(MANY_ROWS).cursor(2)[Symbol.asyncIterator]();

async function copyIn(tx) {
  await tx`CREATE TEMP TABLE copied (n int) ON COMMIT DROP`;
  const stream = await tx`COPY copied FROM STDIN`.writable();
  stream.write('1\n');
  return stream;
}

/** Gives the status of a request whose target writes a row and calls `use`. Checks the row, and that the connection is free. */
async function statusOf(orm, use) {
  const customer = newKey();
  async function target([{ id }], { tx }) {
    await orm.insert(tx, { id: newKey(), customer });
    if (id === 'first') await use(tx);
  }
  const client = await orm.open(orm.db.url, 1);
  onTestFinished(() => orm.close(client));
  const options = { store: orm.storeOn(client), target, retry: { attempts: 1 } };
  const [hasty, patient] = await Promise.all([1500, 4000].map((timeoutMs) => serve({ ...options, timeoutMs })));

  const { status } = await hasty.process([{ id: 'first' }], { key: newKey() });
  await expect.poll(() => orm.db.count(BUSY_SESSIONS, [orm.db.name])).toBe(0);
  expect((await patient.process([{ id: 'next' }], { key: newKey() })).status).toBe(200);
  expect(await orm.db.count('shop_orders WHERE customer = $1', [customer])).toBe(status === 200 ? 2 : 1);
  return status;
}

const endings = { throws: () => Promise.reject(new Error('The target has a bug')), returns: ignore, hangs: hang };

function testEndings(orm, what, leaveOpen, statuses) {
  test.each(Object.keys(endings).map((ending, at) => [ending, statuses[at]]))(
    `a target that leaves ${what} open and %s gets a %i`,
    async (ending, status) => {
      expect(await statusOf(orm, (tx) => Promise.resolve(leaveOpen(tx)).then(endings[ending]))).toBe(status);
    },
  );
}

const REFUSED = [500, 500, 503];

describe.runIf(hasPostgres)('on Drizzle on postgres.js', () => {
  testEndings(useOrm('Drizzle on postgres.js'), 'a COPY', (tx) => copyIn(tx._.session.client), REFUSED);
});

describe.runIf(hasPostgres).each(['postgres.js', 'postgres.js 3'])('on %s', (name) => {
  const orm = useOrm(name);
  testEndings(orm, 'a COPY into a table', copyIn, REFUSED);
  testEndings(orm, 'a COPY for which it asked no stream', (tx) => tx`COPY shop_orders FROM STDIN`, REFUSED);
  testEndings(orm, 'such a COPY behind a comment', (tx) => tx`/* load */ COPY shop_orders FROM STDIN`, REFUSED);
  testEndings(orm, 'a cursor', (tx) => stepsOf(tx).next(), REFUSED);
  testEndings(orm, 'a step of a cursor', (tx) => void stepsOf(tx).next(), REFUSED);
  // In these cases, version 3 does not let the store ask the database what has gone wrong.
  const statuses = name === 'postgres.js' ? REFUSED : [503, 503, 503];
  testEndings(
    orm,
    'a cursor with a callback',
    (tx) => void tx.unsafe(MANY_ROWS).cursor(2, hang).catch(ignore),
    statuses,
  );
  testEndings(orm, 'a COPY out of a table', async (tx) => start(await copyOut(tx, MANY_ROWS)), statuses);

  test('a COPY that is still being read when the time runs out is rolled back', async () => {
    expect(await statusOf(orm, async (tx) => text(await copyOut(tx, SLOW_ROWS)))).toBe(503);
  });

  test('a COPY that fails after its target has returned does not end the process', async () => {
    expect(await statusOf(orm, async (tx) => (await copyIn(tx)).end('no number\n'))).toBe(statuses[1]);
  });

  test('the rows of a COPY that have all arrived can be read later', async () => {
    let stream;
    async function use(tx) {
      stream = await copyOut(tx, 'VALUES (1), (2)');
      await sleep(100);
    }
    expect([await statusOf(orm, use), await text(stream)]).toEqual([200, '1\n2\n']);
  });
});

describe.runIf(hasPostgres).each([
  ['Drizzle', (tx) => tx._.session.client.query(new QueryStream(MANY_ROWS))],
  ['Knex', (tx) => tx.raw(MANY_ROWS).stream()],
  ['TypeORM', (tx) => tx.queryRunner.stream(MANY_ROWS)],
  ['Kysely', (tx) => tx.selectFrom('pgAttribute').select('attnum').stream(2)],
])('on %s', (name, open) => {
  const orm = useOrm(name);
  const readOne = async (tx) => (await open(tx))[Symbol.asyncIterator]().next();
  testEndings(orm, 'a stream', readOne, [500, 503, 503]);

  test('a slow reader gets an error when the time has run out', async () => {
    const failed = gate();
    async function read(tx) {
      for await (const _ of await open(tx)) await sleep(2);
    }
    expect(await statusOf(orm, (tx) => read(tx).catch(failed.open))).toBe(503);
    await failed.opened;
  });
});
