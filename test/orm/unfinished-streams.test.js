// A stream or a cursor keeps its connection busy until it has ended. These targets leave one open, on a pool of one connection.
import { once } from 'node:events';
import QueryStream from 'pg-query-stream';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasPostgres } from '../support/database.js';
import { useOrm } from '../support/orms.js';
import { newKey, serve } from '../support/serve.js';

const MANY_ROWS = 'SELECT generate_series(1, 50000)';
const OPEN_TRANSACTIONS = `pg_stat_activity WHERE datname = $1 AND xact_start IS NOT NULL AND pid <> pg_backend_pid()`;
const start = (stream) =>
  once(
    stream.on('error', () => {}),
    'readable',
  );

async function copyIn(tx) {
  await tx`CREATE TEMP TABLE copied (n int) ON COMMIT DROP`;
  (await tx`COPY copied FROM STDIN`.writable()).write('1\n');
}
const copyOut = async (tx) => once(await tx.unsafe(`COPY (${MANY_ROWS}) TO STDOUT`).readable(), 'readable');
const openCursor = (tx) => tx.unsafe(MANY_ROWS).cursor(2)[Symbol.asyncIterator]().next();

// The statuses for a target that then throws, returns or hangs. On `pg`, only the time limit ends the wait for a stream.
const REFUSED = [500, 500, 503];
const CUT_SHORT = [500, 200, 503];
const TIMED_OUT = [500, 503, 503];

const cases = [
  ...['postgres.js', 'postgres.js 3'].flatMap((name) => [
    [name, 'a COPY into a table', copyIn, REFUSED],
    [name, 'a COPY out of a table', copyOut, name === 'postgres.js' ? CUT_SHORT : [503, 503, 503]],
    [name, 'a cursor', openCursor, CUT_SHORT],
  ]),
  ['Drizzle on postgres.js', 'a COPY into a table', (tx) => copyIn(tx._.session.client), REFUSED],
  ['Drizzle', 'a stream', (tx) => start(tx._.session.client.query(new QueryStream(MANY_ROWS))), TIMED_OUT],
  ['Knex', 'a stream', (tx) => start(tx.raw(MANY_ROWS).stream()), TIMED_OUT],
  ['TypeORM', 'a stream', async (tx) => start(await tx.queryRunner.stream(MANY_ROWS)), TIMED_OUT],
  ['Kysely', 'a stream', (tx) => tx.selectFrom('pgAttribute').select('attnum').stream(2).next(), TIMED_OUT],
];

describe.runIf(hasPostgres).each(cases)('on %s, %s that a target leaves open', (name, _, leaveOpen, statuses) => {
  const orm = useOrm(name);

  test.each(['throws', 'returns', 'hangs'])('does not keep the connection if the target %s', async (ending) => {
    const customer = newKey();
    async function target([{ id }], { tx }) {
      await orm.insert(tx, { id: newKey(), customer });
      if (id === 'next') return;
      await leaveOpen(tx);
      if (ending === 'throws') throw new Error('The target has a bug');
      if (ending === 'hangs') await new Promise(() => {});
    }
    const client = await orm.open(orm.db.url, 1);
    onTestFinished(() => orm.close(client));
    const { process } = await serve({ store: orm.storeOn(client), target, timeoutMs: 1500 });

    const status = statuses[['throws', 'returns', 'hangs'].indexOf(ending)];
    expect((await process([{ id: 'first' }], { key: newKey() })).status).toBe(status);
    // Version 3 of postgres.js sends no ROLLBACK during a COPY, so PostgreSQL must end that session a second later.
    await expect.poll(() => orm.db.count(OPEN_TRANSACTIONS, [orm.db.name]), { timeout: 3000 }).toBe(0);
    expect((await process([{ id: 'next' }], { key: newKey() })).status).toBe(200);
    expect(await orm.db.count('shop_orders WHERE customer = $1', [customer])).toBe(status === 200 ? 2 : 1);
  });
});
