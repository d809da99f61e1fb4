// A request leaves its buffers to later ones. Nothing of one batch may ever show in another's rows or answer.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { errorsOn, hasPostgres, useDatabase } from '../support/database.js';
import { newKey, serve, times } from '../support/serve.js';

const COLUMNS = ['id', 'pad', 'n'];

/** A batch in which all is made from `letter`. Which records lack `n` depends on it too. */
function batchOf(letter, count, padLength = 200) {
  const code = letter.charCodeAt(0);
  return times(count, (at) => ({
    id: `${letter}-${String(at).padStart(4, '0')}`,
    pad: letter.repeat(padLength),
    ...((at + code) % 3 > 0 && { n: code + at }),
  }));
}

/** Makes tunnels to the database that can hold back a write, and still pass it on after they have been closed. */
function tunnels() {
  let hold;
  function stream() {
    const socket = new Socket().on('error', () => {});
    let isHeld = false;
    const tunnel = new Duplex({
      read() {},
      writev(written, done) {
        const chunks = written.map(({ chunk }) => chunk);
        isHeld ||= !!hold;
        hold?.({ chunks, socket, tunnel });
        hold = undefined;
        if (!isHeld) for (const chunk of chunks) socket.write(chunk);
        done();
      },
    });
    socket.on('data', (bytes) => tunnel.push(bytes)).on('connect', () => tunnel.emit('connect'));
    tunnel.on('finish', () => isHeld || socket.end(() => tunnel.destroy()));
    return Object.assign(tunnel, { setNoDelay() {}, ref() {}, connect: (...address) => socket.connect(...address) });
  }
  return { stream, holdNextWrite: () => new Promise((resolve) => (hold = resolve)) };
}

const idsOf = (records) => records.map(({ id }) => id);
const rowsOf = (records) => records.map((record) => ({ n: null, ...record }));

describe.runIf(hasPostgres)('on PostgreSQL', () => {
  const db = useDatabase('postgres');

  async function start(options = {}) {
    const table = await db.createTable('id text COLLATE "C", pad text, n int');
    const server = await serve({ store: db.store, target: tableTarget({ table, columns: COLUMNS }), ...options });
    await server.process([{ id: 'first' }]);
    await db.query(`DELETE FROM ${table}`);
    return { ...server, stored: () => db.query(`SELECT * FROM ${table} ORDER BY id`) };
  }

  test('batches of all sizes that overlap in time keep their own records and ids', async () => {
    // A statement with wrong values may only fail, and the batch would then be written the long way.
    const pool = db.newPool();
    const errors = errorsOn(pool);
    const { process, stored } = await start({ store: postgresStore(pool), maxPayloadBytes: 4_000_000 });
    const sizes = [[1], [2], [40], [300], [1000], [1, 100_000], [3, 1_000_000], [1000, 1]];
    const batches = [...'abcdefghijklmnopqrstuvwx'].map((letter, at) => batchOf(letter, ...sizes[(5 * at) % 8]));
    async function sendEveryFourth(first) {
      for (const records of batches.filter((_, at) => at % 4 === first)) {
        const { text } = await process(records, { key: newKey() });
        expect(text).toBe(records.map(({ id }) => `Processed: ${id}`).join('\n'));
      }
    }
    await Promise.all(times(4, sendEveryFourth));
    expect([await stored(), errors]).toEqual([rowsOf(batches.flat()), []]);
  });

  test('a repeat that is answered from the first request gets its own ids, though another request starts at once', async () => {
    const { api } = await start();
    const write = (records, key) => api.process(records, { principal: 'tenant-a', key });
    const [records, key] = [batchOf('a', 50), newKey()];
    await write(records, key);
    let other;
    function startOther() {
      unsubscribe('etl-contract:request', startOther);
      other = write(batchOf('b', 50, 7), newKey());
    }
    subscribe('etl-contract:request', startOther);
    const [replay, repeat] = await Promise.all([write(records, key), write(records, key)]);
    expect([replay.ids, repeat.ids]).toEqual([idsOf(records), idsOf(records)]);
    expect((await other).replayed).toBe(false);
  });

  test('a write that arrives after its request has given up stores its own records', async () => {
    const { stream, holdNextWrite } = tunnels();
    const { process, stored } = await start({ store: postgresStore(db.newPool({ stream })), timeoutMs: 1000 });
    const [late, next] = [batchOf('a', 300), batchOf('b', 300)];

    const held = holdNextWrite();
    expect((await process(late, { key: newKey() })).status).toBe(503);
    const { chunks, socket } = await held;
    expect((await process(next, { key: newKey() })).status).toBe(200);
    for (const chunk of chunks) socket.write(chunk);
    await expect.poll(stored).toEqual(rowsOf([...late, ...next]));
    socket.destroy();
  });

  test('a write whose connection was lost keeps its bytes, though a second attempt has succeeded', async () => {
    const { stream, holdNextWrite } = tunnels();
    const { process } = await start({ store: postgresStore(db.newPool({ stream })) });
    const held = holdNextWrite();
    const answer = process(batchOf('a', 300), { key: newKey() });
    const { chunks, socket, tunnel } = await held;
    const sent = chunks.join();
    tunnel.destroy(new Error('The tunnel broke'));
    socket.destroy();
    expect((await answer).status).toBe(200);
    await process(batchOf('b', 300), { key: newKey() });
    expect(chunks.join() === sent).toBe(true);
  });

  test.each(['target', 'around'])(
    'the json that the %s is given can still be read after later requests',
    async (hook) => {
      const contexts = [];
      const keep = (context) => contexts.push(context);
      const hooks = {
        target: (_, context) => context.tx.query('SELECT $1::int', [keep(context)]),
        around: (context, run) => keep(context) && run(),
      };
      const { process } = await start({ [hook]: hooks[hook] });
      const batches = [batchOf('a', 1000), batchOf('b', 1000)];
      for (const records of batches) await process(records, { key: newKey() });
      expect(contexts.slice(1).map(({ json }) => JSON.parse(json))).toEqual(batches);
    },
  );
});
