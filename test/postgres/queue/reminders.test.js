// No way of changing a job may leave the rest of its line without a reminder.
import { createEtlApi, drainJobs, startWorker } from 'etl-contract';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasPostgres, useDatabase } from '../../support/database.js';
import { insertJob } from '../../support/insert-job.js';
import { NO_POLLING } from '../../support/jobs.js';
import { newKey } from '../../support/serve.js';

describe.runIf(hasPostgres)('a line is not stranded', () => {
  const db = useDatabase('postgres');
  const submit = (id, client = db.client) => insertJob(client, { schema: 'etl_contract', id });
  const change = (client, id, changes) => client.query(`UPDATE etl_contract.jobs SET ${changes} WHERE id = $1`, [id]);

  function setUp() {
    const ran = [];
    const target = ([{ id }], { tx }) => tx.query('SELECT').then(() => ran.push(id));
    const api = createEtlApi({ name: 'orders', store: db.store, target });
    return { api, drain: () => drainJobs(api).then(() => ran.splice(0).join('')) };
  }

  test('by a submission that commits after the line has run empty', async () => {
    const { api, drain } = setUp();
    await submit('a');
    const slow = await db.client.connect();
    await slow.query('BEGIN').then(() => submit('b', slow));
    const draining = drain();
    await expect.poll(api.queueStats).toMatchObject({ pending: 0, running: 0 });
    await slow.query('SELECT pg_sleep(0.3); COMMIT').finally(() => slow.release());
    expect((await draining) + (await drain())).toBe('ab');
  });

  test("by a reminder that is committed long after its time, and after the worker's poll", async () => {
    const { api } = setUp();
    const isDrained = () => expect.poll(api.queueStats, { timeout: 5000 }).toMatchObject({ pending: 0, running: 0 });
    await submit('a');
    const worker = startWorker(api, NO_POLLING);
    onTestFinished(() => worker.stop());
    await isDrained();
    const slow = await db.client.connect();
    await slow.query('BEGIN').then(() => submit('b', slow));
    await slow.query(`UPDATE etl_contract.reminders SET due_at = due_at - interval '1 hour'; COMMIT`);
    slow.release();
    await api.submitJob([{ id: 'c' }], { principal: 'another', key: newKey() });
    await isDrained();
  });

  test.each(['SUCCEEDED', 'FAILED'])('by a RUNNING job that is made %s by hand', async (status) => {
    const { drain } = setUp();
    const [id] = [await submit('a'), await submit('b')];
    await change(
      db.client,
      id,
      `status = 'RUNNING', claim_token = gen_random_uuid(), due_at = now() + interval '1 hour'`,
    );
    expect(await drain()).toBe('');
    await change(db.client, id, `status = '${status}'`);
    expect(await drain()).toBe('b');
  });

  test('by the cancellation of the job that its claim has just picked', async () => {
    const canceller = await db.client.connect();
    const [, next] = [await submit('a'), await submit('b'), await submit('c')];
    await canceller.query('BEGIN').then(() => change(canceller, next, `status = 'CANCELLED'`));
    const { drain } = setUp();
    const draining = drain();
    await expect
      .poll(() => db.count(`pg_stat_activity WHERE datname = $1 AND wait_event_type = 'Lock'`, [db.name]))
      .toBe(1);
    await canceller.query('COMMIT').finally(() => canceller.release());
    expect(await draining).toBe('ac');
  });
});
