// A replica of an older release may fail once the schema is migrated, but it must not store a batch twice or lose a job.
import { randomUUID } from 'node:crypto';
import { createEtlApi, drainJobs } from 'etl-contract';
import { migrations, postgresStore } from 'etl-contract/postgres';
import { describe, expect, test } from 'vitest';
import { hasPostgres, uniqueName, useDatabase } from '../../support/database.js';
import { insertJob } from '../../support/insert-job.js';
import { newKey } from '../../support/serve.js';

/** The calls with which each older release claims and completes jobs. $1 is the claim's token, and $2 has the jobs' ids. */
const OLD_CALLS = {
  1: { claim: `claim_jobs('orders', $1, NULL, false, 1)`, complete: 'complete_jobs($1, $2)' },
  2: {
    claim: `take_jobs('orders', $1, NULL, '{}', true, false, 1, 0)`,
    complete: `finish_jobs($1, $2, '[null]', NULL, true)`,
  },
};

describe.runIf(hasPostgres).each([1, 2])('an upgrade from version %i of the schema', (version) => {
  const db = useDatabase('postgres');

  async function setUp() {
    const schema = uniqueName('s');
    for (const { sql } of migrations({ schema }).slice(0, version)) await db.query(sql);
    const store = postgresStore(db.client, { schema });
    const ran = [];
    const target = ([{ id }], { tx }) => tx.query('SELECT').then(() => ran.push(id));
    const api = createEtlApi({ name: 'orders', store, target });
    const drain = () => drainJobs(api).then(() => ran.splice(0).join(''));
    const submit = (id, principal) => insertJob(db.client, { schema, id, principal });
    const change = (id, changes) => db.query(`UPDATE ${schema}.jobs SET ${changes} WHERE id = $1`, [id]);
    return { schema, store, api, drain, submit, change };
  }

  test('keeps the order of the jobs, also behind a backoff', async () => {
    const { store, api, drain, submit, change } = await setUp();
    const ids = {};
    for (const id of 'abcd') ids[id] = await submit(id);
    await submit('x', 'other');
    await change(ids.b, `failures = 1, groupable = false, due_at = now() + interval '1 hour'`);
    await store.migrate();
    await api.submitJob([{ id: 'e' }], { principal: 'p', key: newKey() });
    await submit('f');
    expect([...(await drain())].sort()).toEqual(['a', 'x']);
    await change(ids.b, `status = 'CANCELLED'`);
    expect(await drain()).toBe('cdef');
  });

  test('lets an old worker neither claim, complete nor fail a job, and a new one then runs it in order', async () => {
    const { schema, store, drain, submit, change } = await setUp();
    const [id, token, calls] = [await submit('a'), randomUUID(), OLD_CALLS[version]];
    await submit('b');
    const claim = () => db.query(`SELECT id FROM ${schema}.${calls.claim}`, [token]);
    expect(await claim()).toEqual([{ id }]);
    await store.migrate();

    const missing = { message: expect.stringMatching(/does not exist/) };
    await expect(claim()).rejects.toMatchObject(missing);
    await expect(db.query(`SELECT ${schema}.${calls.complete}`, [token, [id]])).rejects.toMatchObject(missing);
    await expect(change(id, `claim = NULL, status = 'FAILED'`)).rejects.toMatchObject(missing);
    expect(await drain()).toBe('');
    // Its lease ends.
    await change(id, 'due_at = now()');
    expect(await drain()).toBe('ab');
  });

  test('keeps the code of a job that has failed without details', async () => {
    const { store, api, submit, change } = await setUp();
    await change(await submit('a'), `status = 'FAILED', failure_code = 'etl_internal_error'`);
    await store.migrate();
    const { jobs } = await api.listJobs({ status: 'FAILED' });
    expect(jobs).toMatchObject([{ principal: 'p', failure: { errorCode: 'etl_internal_error', errors: [] } }]);
  });

  test.runIf(version === 2)('erases the failure that a server of version 1 left when it cancelled a job', async () => {
    const { store, api, submit, change } = await setUp();
    const id = await submit('a');
    await change(
      id,
      `status = 'CANCELLED', principal = NULL, payload = NULL, failure = '{"errorCode":"x","errors":[]}'`,
    );
    await store.migrate();
    expect(await api.getJob(id)).toMatchObject({ jobStatus: 'CANCELLED', failure: undefined });
  });
});
