// The examples that do more than serve the table `orders`.
import { describe, expect, test } from 'vitest';
import { hasPostgres, useDatabase } from '../support/database.js';
import { startProgram } from '../support/program.js';
import { newKey } from '../support/serve.js';

async function post(url, token, key, value) {
  const headers = { authorization: `Bearer ${token}`, 'idempotency-key': key, 'content-type': 'application/json' };
  const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify(value) });
  return { status: response.status, headers: Object.fromEntries(response.headers), text: await response.text() };
}

describe.runIf(hasPostgres)('the example', () => {
  const db = useDatabase('postgres');

  test('payments.js pays once, replays its answer and renders problems', async () => {
    const { origin } = await startProgram('examples/payments.js', { env: { DATABASE_URL: db.url } });
    const [url, key] = [`${origin}/payments`, newKey()];
    for (const replayed of ['false', 'true']) {
      expect(await post(url, 'demo-token', key, { cents: 500 })).toMatchObject({
        status: 201,
        headers: { 'idempotency-replayed': replayed },
        text: '{"id":1,"tenant":"demo-tenant","cents":500}',
      });
    }
    const refused = [
      await post(url, 'demo-token', key, { cents: 9 }),
      await post(url, 'demo-token', 'short', {}),
      await post(url, 'wrong', key, {}),
    ];
    const headers = { 'content-type': 'application/problem+json' };
    expect(refused).toMatchObject([422, 400, 401].map((status) => ({ status, headers })));
    expect(await db.count('payments')).toBe(1);
  });

  test('row-level-security.js writes requests and jobs under the policy of their tenant', async () => {
    const { origin } = await startProgram('examples/row-level-security.js', { env: { DATABASE_URL: db.url } });
    const send = (token, path) => post(`${origin}/api/etl/${path}`, token, newKey(), [{ id: path, text: token }]);
    await Promise.all(['demo-token', 'other-token'].flatMap((token) => [send(token, 'process'), send(token, 'jobs')]));
    await expect.poll(() => db.count(`notes WHERE replace(tenant, 'tenant', 'token') = text`)).toBe(4);

    await db.query(`ALTER TABLE notes ALTER tenant SET DEFAULT 'somebody else'`);
    expect([(await send('demo-token', 'process')).status, await db.count('notes')]).toEqual([500, 4]);
  });
});
