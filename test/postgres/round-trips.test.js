import { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import pg from 'pg';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { errorsOn, hasPostgres, useDatabase } from '../support/database.js';
import { orms } from '../support/orms.js';
import { newKey, serve } from '../support/serve.js';

/** A socket that has not sent what it is given until a little later. */
class SlowSocket extends Socket {
  _write(...given) {
    setTimeout(() => super._write(...given), 5);
  }
}

/** A tunnel that reports bytes as written at once, but passes them on later. */
function tunnel() {
  const socket = new Socket();
  const stream = new Duplex({
    read() {},
    final: (done) => setTimeout(() => socket.end(done), 10),
    write(bytes, _, done) {
      setTimeout(() => socket.write(bytes), 5);
      done();
    },
  });
  socket.on('data', (bytes) => stream.push(bytes)).on('error', () => {});
  socket.on('connect', () => stream.emit('connect')).on('close', () => stream.destroy());
  return Object.assign(stream, { setNoDelay() {}, ref() {}, connect: (...address) => socket.connect(...address) });
}

describe.runIf(hasPostgres)('on PostgreSQL', () => {
  const db = useDatabase('postgres');

  test('parameters arrive whole, whether they are copied into the round trip or sent beside it', async () => {
    const table = await db.createTable('id text, a text, b text');
    const { process } = await serve({
      store: postgresStore(db.newPool()),
      target: tableTarget({ table, columns: ['id', 'a', 'b'] }),
    });
    const lengths = [0, 1, 5440, 5450, 5460, 5470, 100_000];
    const records = lengths.map((n, at) => ({ id: `r${at}`, a: '€'.repeat(n), b: '😀'.repeat(n) }));
    for (const record of records) expect((await process([record], { key: newKey() })).status).toBe(200);
    expect(await db.query(`SELECT * FROM ${table} ORDER BY id`)).toEqual(records);
  });

  test.each(['é', 'aé', '€'.repeat(64), '😀'.repeat(32)])(
    'many short texts like %s arrive at the first try',
    async (text) => {
      const columns = ['id', ...Array.from({ length: 50 }, (_, at) => `c${at}`)];
      const table = await db.createTable(columns.map((name) => `${name} text`).join());
      // No buffer is used again for a tunnel, so each round trip has only the room that was counted for it.
      const pool = db.newPool({ stream: tunnel });
      const errors = errorsOn(pool);
      const { process } = await serve({ store: postgresStore(pool), target: tableTarget({ table, columns }) });
      const record = Object.fromEntries(columns.map((name) => [name, text]));
      for (let n = 0; n < 3; n++) await process([record], { key: newKey() });
      expect([await db.query(`TABLE ${table}`), errors]).toEqual([[record, record, record], []]);
    },
  );

  test.each([
    ['a slow socket', () => new SlowSocket()],
    ['a tunnel', tunnel],
  ])('round trips that wait in %s do not overwrite each other', async (_, stream) => {
    const table = await db.createTable('id text');
    const { process } = await serve({
      store: postgresStore(db.newPool({ stream })),
      target: tableTarget({ table, columns: ['id'] }),
    });
    const records = Array.from({ length: 30 }, (_, at) => ({ id: `r${10 + at}` }));
    const answers = await Promise.all(records.map((record) => process([record], { key: newKey() })));
    expect(answers.map(({ status }) => status)).toEqual(records.map(() => 200));
    expect(await db.query(`SELECT * FROM ${table} ORDER BY id`)).toEqual(records);
  });

  test.each([
    ['Drizzle', 4],
    ['Kysely', 3],
    ['Knex', 3],
    ['TypeORM', 3],
  ])('a keyed request with one query on %s takes %i round trips', async (name, expected) => {
    const orm = orms[name];
    const client = await orm.open(db.url, 1);
    onTestFinished(() => orm.close(client));
    const { process } = await serve({ store: orm.storeOn(client), target: (_, { tx }) => orm.raw(tx, 'SELECT 1') });
    const write = async () => (await process([{ id: 'a' }], { key: newKey() })).status;
    await write();
    const query = vi.spyOn(pg.Client.prototype, 'query');
    onTestFinished(() => query.mockRestore());
    expect([await write(), query.mock.calls.length]).toEqual([200, expected]);
  });
});
