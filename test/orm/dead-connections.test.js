import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasPostgres } from '../support/database.js';
import { orms, useOrm } from '../support/orms.js';
import { newKey, serve } from '../support/serve.js';

const ONE = [{ id: 'a' }];
const POOL_SIZE = 2;

/** A way to the database that drops a connection when it sends what `relay.dropAt` matches. */
async function startRelay(url) {
  const { hostname, port } = new URL(url);
  const relay = { dropAt: undefined, dropCount: 0 };
  const server = createServer((near) => {
    const far = connect(port, hostname);
    for (const socket of [near, far]) socket.on('error', () => {}).on('close', () => near.destroy() && far.destroy());
    far.pipe(near);
    near.on('data', (bytes) => {
      if (!relay.dropAt?.test(bytes.toString('latin1'))) return far.write(bytes);
      relay.dropCount++;
      near.destroy();
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());
  relay.url = Object.assign(new URL(url), { host: `127.0.0.1:${server.address().port}` }).href;
  return relay;
}

describe.runIf(hasPostgres).each(Object.keys(orms))('on %s', (name) => {
  const orm = useOrm(name);

  test.each([
    ['its BEGIN', /begin|start transaction/i],
    ['a query', /insert into \S*shop_orders/i],
    ['its COMMIT', /commit;?\0/i],
  ])('the pool outlives more connections than it has, which each die in %s', async (_, dropAt) => {
    const relay = await startRelay(orm.db.url);
    const client = await orm.open(relay.url, POOL_SIZE);
    onTestFinished(() => orm.close(client));
    const customer = newKey();
    const target = (_, { tx }) => orm.insert(tx, { id: newKey(), customer });
    const { process } = await serve({ store: orm.storeOn(client), target, retry: { attempts: 1 }, timeoutMs: 3000 });

    relay.dropAt = dropAt;
    for (let n = 0; n <= POOL_SIZE; n++) expect((await process(ONE, { key: newKey() })).status).toBe(503);
    expect(relay.dropCount).toBeGreaterThan(POOL_SIZE);
    relay.dropAt = undefined;
    expect((await process(ONE, { key: newKey() })).status).toBe(200);
    expect(await orm.db.count('shop_orders WHERE customer = $1', [customer])).toBe(1);
  });
});
