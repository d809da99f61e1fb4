import { drainJobs, runJob, TransientError } from 'etl-contract';
import { describe, expect, test } from 'vitest';
import { engines, useDatabase } from '../../support/database.js';
import { submitEach } from '../../support/jobs.js';
import { newKey, serve } from '../../support/serve.js';

describe.each(engines)('deleted jobs on %s', (engine) => {
  const db = useDatabase(engine);

  async function start() {
    async function target([{ id }], { tx }) {
      await tx.query('SELECT');
      if (id === 'busy') throw new TransientError('busy');
      if (id === 'bad') throw new Error('broken');
    }
    const server = await serve({ store: db.store, target, jobCancellation: true });
    const rowsIn = (table) => db.count(`etl_contract.${table} WHERE api = $1`, [server.api.settings.name]);
    return { ...server, rowsIn };
  }
  const remove = (id) => db.query('DELETE FROM etl_contract.jobs WHERE id = $1', [id]);

  test.each([
    ['DELETE', remove],
    ['TRUNCATE', () => db.query('TRUNCATE etl_contract.jobs')],
  ])('a %s by hand frees the key of the job, and no other', async (_, removeByHand) => {
    const { submit, process, api } = await start();
    const [batch, key] = [[{ id: 'a' }], newKey()];
    await process(batch, { key });
    const first = await submit(batch, { key });
    await removeByHand(first);
    expect(await submit(batch, { key })).not.toBe(first);
    expect([(await drainJobs(api)).succeeded, (await process(batch, { key })).replayed]).toEqual([1, 'true']);
  });

  test('one that was in backoff holds up its principal no longer', async () => {
    const server = await start();
    const [stuck] = await submitEach(server, ['busy', 'a']);
    await drainJobs(server.api, { retryDelayMs: 600_000 });
    await remove(stuck);
    expect((await drainJobs(server.api)).succeeded).toBe(1);
  });

  test('one that has succeeded still counts as having overtaken', async () => {
    const server = await start();
    const [failed, succeeded] = await submitEach(server, ['bad', 'a']);
    await drainJobs(server.api);
    await remove(succeeded);
    expect(await server.api.requeueJob(failed)).toBe(false);
  });

  test('a prune leaves nothing of a principal that has no jobs, and strands no job that waits', async () => {
    const server = await start();
    const { api, rowsIn } = server;
    for (const id of await submitEach(server, ['bad', 'a'], { tenant: 'ran' })) await runJob(api, id);
    const [cancelled] = await submitEach(server, 'b');
    await server.post(`/jobs/${cancelled}/cancellation`);
    const [waiting] = await submitEach(server, 'c', { tenant: 'waiting' });

    await api.prune({ olderThanMs: 0 });
    expect([await rowsIn('reminders'), await rowsIn('deleted_successes')]).toEqual([1, 1]);
    await drainJobs(api);
    expect((await api.getJob(waiting)).jobStatus).toBe('SUCCEEDED');
    await api.prune({ olderThanMs: 0, failed: true });
    expect(await Promise.all(['keys', 'jobs', 'reminders', 'deleted_successes'].map(rowsIn))).toEqual([0, 0, 0, 0]);
  });
});
