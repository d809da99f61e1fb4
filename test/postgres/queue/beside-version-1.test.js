// Replicas of 0.1.0 go on with their own SQL while schema 2 is in place.
import { randomUUID } from 'node:crypto';
import { createEtlApi, drainJobs } from 'etl-contract';
import { migrations, postgresStore } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { hasPostgres, uniqueName, useDatabase } from '../../support/database.js';
import { newKey } from '../../support/serve.js';

/** What 0.1.0 sends, for jobs of one record. */
function oldReplica(client, schema) {
  const query = async (sql, ...values) => (await client.query(sql, values)).rows;
  const jobs = `${schema}.jobs`;
  const named = `payload = json_build_array(json_build_object('id', $1::text))::text`;
  const token = randomUUID();
  const update = (changes) => (id) => query(`UPDATE ${jobs} SET claim = NULL, ${changes} WHERE ${named}`, id);
  return {
    submit: (id, principal = 'p') =>
      query(
        `INSERT INTO ${jobs} (id, api, owner, key_hash, correlation_id, principal, payload, record_count, groupable)
        VALUES (gen_random_uuid(), 'orders', sha256(format('["owner","orders","%s"]', $2::text)::bytea), '', '', $2,
          json_build_array(json_build_object('id', $1::text)), 1, true)`,
        id,
        principal,
      ),
    poll: async () => (await query(`SELECT * FROM ${schema}.queue_state('orders')`))[0],
    claim: async (size = 1) =>
      (await query(`SELECT id FROM ${schema}.claim_jobs('orders', $1, NULL, false, $2)`, token, size)).map(
        ({ id }) => id,
      ),
    complete: (ids) => query(`SELECT ${schema}.complete_jobs($1, $2)`, token, ids),
    fail: update(`status = 'FAILED', failure_code = 'etl_internal_error', due_at = clock_timestamp()`),
    retry: update(`status = 'PENDING', failures = failures + 1, groupable = false, due_at = now() + interval '1 hour'`),
    cancel: update(
      `status = 'CANCELLED', principal = NULL, context = NULL, payload = NULL, due_at = clock_timestamp()`,
    ),
    requeue: update(`status = 'PENDING', failure_code = NULL, crashes = 0, failures = 0, due_at = created_at`),
  };
}

describe.runIf(hasPostgres)('jobs beside a replica of 0.1.0', () => {
  const db = useDatabase('postgres');

  async function setUp() {
    const schema = uniqueName('s');
    await db.query(migrations({ schema })[0].sql);
    const store = postgresStore(db.client, { schema });
    const ran = [];
    const target = ([{ id }], { tx }) => tx.query('SELECT').then(() => ran.push(id));
    const api = createEtlApi({ name: 'orders', store, target });
    const drain = () => drainJobs(api).then(() => ran.splice(0).join(''));
    return { old: oldReplica(db.client, schema), schema, store, api, drain };
  }

  test('keep the order that they had before the migration, also behind a backoff', async () => {
    const { old, store, api, drain } = await setUp();
    for (const id of 'abcd') await old.submit(id);
    await old.submit('x', 'other');
    await old.retry('b');
    await store.migrate();
    await api.submitJob([{ id: 'e' }], { principal: 'p', key: newKey() });
    await old.submit('f');
    expect([...(await drain())].sort()).toEqual(['a', 'x']);
    await old.cancel('b');
    expect(await drain()).toBe('cdef');
  });

  test('wait for those that an old worker holds, which gets no more', async () => {
    const { old, store, drain } = await setUp();
    for (const [id, principal] of ['ap', 'xq', 'bp', 'yq']) await old.submit(id, principal);
    const held = await old.claim(2);
    await store.migrate();
    expect([(await old.poll()).due, await old.claim(), await drain()]).toEqual([false, [], '']);
    await old.complete(held);
    expect([...(await drain())].sort()).toEqual(['b', 'y']);
  });

  test('go on when an old replica fails one, and run when it requeues one', async () => {
    const { old, store, api, drain } = await setUp();
    for (const id of 'ab') await old.submit(id);
    await old.claim();
    await store.migrate();
    expect(await drain()).toBe('');
    await old.fail('a');
    expect(await drain()).toBe('b');
    const { jobs } = await api.listJobs({ status: 'FAILED' });
    expect(jobs).toMatchObject([{ principal: 'p', failure: { errorCode: 'etl_internal_error', errors: [] } }]);
    await old.requeue('a');
    expect(await drain()).toBe('a');
  });

  test('are not stranded by a submission that commits after its line has run empty', async () => {
    const { old, schema, store, api, drain } = await setUp();
    await store.migrate();
    await old.submit('a');
    const slow = await db.client.connect();
    await slow.query('BEGIN').then(() => oldReplica(slow, schema).submit('b'));
    const draining = drain();
    await expect.poll(api.queueStats).toMatchObject({ pending: 0, running: 0 });
    await slow.query('SELECT pg_sleep(0.3); COMMIT').finally(() => slow.release());
    expect((await draining) + (await drain())).toBe('ab');
  });
});
