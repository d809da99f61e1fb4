import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Job, JobQuery } from '../store/job-store.js';
import { atOnce, check, FAIL, randomHash, type StoreCheck } from './store-probe.js';

export const jobChecks: readonly StoreCheck[] = [
  check('job.submit', 'a job is PENDING, and only its principal finds it', async (probe) => {
    const id = await probe.submit();
    await probe.expectJob(id, { id, status: 'PENDING', attemptCount: 0, failureCode: undefined });
    assert.ok(
      Math.abs(((await probe.find(id))?.createdAt ?? 0) / 1000 - Date.now()) < 3_600_000,
      'times are microseconds',
    );
    assert.equal(await probe.jobs.findJob({ id, owner: randomHash() }, probe.deadline), undefined);
    assert.equal(await probe.jobs.cancelJob({ id, owner: randomHash() }, probe.deadline), undefined);
    assert.equal(await probe.find(randomUUID()), undefined);
  }),

  check('job.submit-race', 'of many submissions under one key, exactly one makes a job', async (probe) => {
    const key = probe.newKey();
    const isOwn = await atOnce(20, async () => {
      const mark = randomUUID();
      const outcome = await probe.jobs.submitJob(probe.newJob({ key: { ...key, mark } }), probe.deadline);
      return outcome !== 'in_progress' && outcome.mark === mark;
    });
    assert.equal(isOwn.filter(Boolean).length, 1);
    assert.equal((await probe.jobs.queueStats(probe.api, probe.deadline)).pending, 1);
  }),

  check('job.submit-check', 'a failed check stores neither job nor key', async (probe) => {
    const job = probe.newJob();
    await assert.rejects(probe.jobs.submitJob({ ...job, check: () => assert.fail('refused') }, probe.deadline));
    assert.equal(await probe.find(job.id), undefined);
    await probe.submit(job);
  }),

  check('job.requeue', 'a FAILED job keeps its payload and can be requeued', async (probe) => {
    const id = await probe.submit();
    assert.deepEqual(await probe.requeue({ jobId: id }), []);
    const failed = await probe.claim();
    await failed.release(FAIL, probe.deadline);
    await probe.expectJob(id, {
      status: 'FAILED',
      failureCode: FAIL.failureCode,
      failure: FAIL.failure,
      principal: 'tenant ß',
    });
    assert.equal((await probe.jobs.queueStats(probe.api, probe.deadline)).failed, 1);
    assert.deepEqual([await probe.requeue({ jobId: randomUUID() }), await probe.requeue()], [[], [id]]);
    const again = await probe.claim();
    await again.complete(probe.insert(), probe.deadline);
    assert.equal(again.jobs[0]?.payload, failed.jobs[0]?.payload);
    await probe.expectJob(id, {
      status: 'SUCCEEDED',
      failureCode: undefined,
      attemptCount: 2,
      failure: undefined,
      principal: undefined,
    });
  }),

  check('job.cancel', 'cancellation honours its condition, happens once and is final', async (probe) => {
    const ref = { id: await probe.submit(), owner: probe.principalHash };
    const { updatedAt } = (await probe.find(ref.id)) as Job;
    const cancel = async (at?: number) =>
      (await probe.jobs.cancelJob({ ...ref, updatedAt: at }, probe.deadline))?.changed;
    assert.deepEqual([await cancel(updatedAt - 1), await cancel(updatedAt), await cancel()], [false, true, false]);
    await probe.expectJob(ref.id, { status: 'CANCELLED', principal: undefined });
    assert.equal(await probe.tryClaim({ jobId: ref.id }), undefined);
  }),

  check('job.cancel-race', 'of cancellation and completion, exactly one wins', async (probe) => {
    let completed = 0;
    for (let round = 0; round < 20; round++) {
      const id = await probe.submit();
      const claim = await probe.claim();
      const [cancellation, isDone] = await Promise.all([
        sleep(round % 5).then(() => probe.jobs.cancelJob({ id, owner: probe.principalHash }, probe.deadline)),
        claim.complete(
          probe.insert(() => sleep(round % 4)),
          probe.deadline,
        ),
      ]);
      assert.equal(cancellation?.changed, !isDone);
      assert.equal(cancellation?.job.status, isDone ? 'SUCCEEDED' : 'CANCELLED');
      if (isDone) completed++;
    }
    await probe.expectRows(completed);
  }),

  check('job.list', 'paging neither skips nor repeats while jobs are added', async (probe) => {
    const ids = await atOnce(25, () => probe.submit());
    await probe.jobs.cancelJob({ id: ids[3] as string, owner: probe.principalHash }, probe.deadline);
    const list = (changes: Partial<JobQuery>) =>
      probe.jobs.listJobs(
        { owner: probe.principalHash, status: undefined, before: undefined, limit: 4, ...changes },
        probe.deadline,
      );
    const seen: Job[] = [];
    for (let page = await list({}); page.length > 0; page = await list({ before: seen.at(-1) })) {
      seen.push(...page);
      await sleep(2).then(() => probe.submit());
    }
    assert.deepEqual(seen.map((job) => job.id).sort(), ids.toSorted());
    assert.deepEqual(
      seen,
      seen.toSorted((a, b) => b.createdAt - a.createdAt),
      'newest first',
    );
    assert.deepEqual(
      (await list({ status: 'CANCELLED' })).map((job) => job.id),
      [ids[3]],
    );
    assert.deepEqual(await list({ owner: randomHash() }), []);
  }),

  check('job.across-principals', "an API's name finds the jobs of all its principals, and no others", async (probe) => {
    const { api, jobs, deadline } = probe;
    const first = await probe.submit();
    await sleep(2);
    const id = await probe.submit(probe.newJob({ owner: randomHash(), principal: 'other', recordCount: 7 }));
    const job = await jobs.findJob({ api, id }, deadline);
    assert.deepEqual(job, { ...job, id, principal: 'other', recordCount: 7, correlationId: 'correlation' });
    assert.equal(await jobs.findJob({ api: `${api}-2`, id }, deadline), undefined);
    const listed = await jobs.listJobs({ api, status: undefined, before: undefined, limit: 9 }, deadline);
    assert.deepEqual(listed, [job, await probe.find(first)]);
  }),

  check('prune.jobs', 'finished jobs are pruned with their keys, and active ones keep theirs', async (probe) => {
    const [finished, active] = [probe.newJob(), probe.newJob()];
    await probe.submit(finished);
    await (await probe.claim()).complete(probe.insert(), probe.deadline);
    await probe.submit(active);
    const sweep = { api: probe.api, olderThanMs: 0, limit: 9 };
    assert.equal((await probe.store.pruneKeys(sweep, probe.deadline)).count, 0);
    assert.equal((await probe.jobs.pruneJobs({ ...sweep, olderThanMs: 60_000 }, probe.deadline)).count, 0);
    assert.equal((await probe.jobs.pruneJobs(sweep, probe.deadline)).count, 1);
    assert.equal(await probe.find(finished.id), undefined);
    assert.equal(await probe.store.findKey(finished.key.hash, probe.deadline), undefined);
    assert.equal((await probe.store.findKey(active.key.hash, probe.deadline))?.response, active.id);
    await probe.expectJob(active.id, { status: 'PENDING' });
  }),

  check('prune.failed', 'a FAILED job and its key are pruned only when that is asked for', async (probe) => {
    const job = probe.newJob();
    await probe.submit(job);
    await probe.runNext(FAIL);
    const sweep = { api: probe.api, olderThanMs: 0, limit: 9 };
    assert.equal((await probe.jobs.pruneJobs(sweep, probe.deadline)).count, 0);
    assert.equal((await probe.store.findKey(job.key.hash, probe.deadline))?.response, job.id);
    assert.equal((await probe.jobs.pruneJobs({ ...sweep, failed: true }, probe.deadline)).count, 1);
    assert.equal(await probe.store.findKey(job.key.hash, probe.deadline), undefined);
  }),
];
