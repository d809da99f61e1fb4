import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { postgresStore } from 'etl-contract/postgres';
import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasPostgres, useDatabase } from '../support/database.js';
import { newKey, serve } from '../support/serve.js';

const ONE = [{ id: 'a' }];

/** An ErrorResponse as Supavisor and Neon's proxy write it: a severity, XX000 and a message, but no routine. */
function poolerError(severity, message) {
  const fields = Buffer.from(`S${severity}\0CXX000\0M${message}\0\0`);
  const head = Buffer.from('E\0\0\0\0');
  head.writeInt32BE(fields.length + 4, 1);
  return Buffer.concat([head, fields]);
}

describe.runIf(hasPostgres)('XX000', () => {
  const db = useDatabase('postgres');

  /** A store behind a mock pooler, which answers the first message that holds `marker` with the error and hangs up. */
  async function behindPooler(marker, error) {
    const url = new URL(db.url);
    const mock = { refusals: 0 };
    const server = createServer((client) => {
      const upstream = connect(url.port, url.hostname);
      client.on('data', (bytes) => {
        if (mock.refusals > 0 || !bytes.includes(marker)) return void upstream.write(bytes);
        mock.refusals++;
        client.end(error);
      });
      upstream.on('error', () => {}).pipe(client);
      client.on('error', () => {}).on('close', () => upstream.destroy());
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const pool = new pg.Pool({
      connectionString: Object.assign(new URL(url), { host: `127.0.0.1:${server.address().port}` }).href,
    });
    onTestFinished(() => pool.end().then(() => void server.close()));
    return Object.assign(mock, { store: postgresStore(pool) });
  }

  const target = (_, { tx }) => tx.query('SELECT 1 AS the_write');

  test('from a pooler that refuses a connection is tried again', async () => {
    const pooler = await behindPooler('user', poolerError('FATAL', 'Max client connections reached'));
    const { process } = await serve({ store: pooler.store, target });
    expect((await process(ONE, { key: newKey() })).status).toBe(200);
    expect(pooler.refusals).toBe(1);
  });

  test.each(['FATAL', 'ERROR'])(
    'from a pooler, as %s in the midst of a job, does not fail the job',
    async (severity) => {
      const pooler = await behindPooler(
        'the_write',
        poolerError(severity, 'unable to check out connection from the pool'),
      );
      const { submit, startWorker, waitFor } = await serve({ store: pooler.store, target });
      const id = await submit(ONE);
      startWorker();
      expect(await waitFor(id, 'SUCCEEDED')).toMatchObject({ attemptCount: 2 });
    },
  );

  test('from PostgreSQL itself is final', async () => {
    const failing = (_, { tx }) => tx.query(`DO 'BEGIN RAISE SQLSTATE ''XX000''; END'`);
    const { submit, startWorker, waitFor } = await serve({ store: db.store, target: failing });
    const id = await submit(ONE);
    startWorker();
    expect(await waitFor(id, 'FAILED')).toMatchObject({ attemptCount: 1 });
  });
});
