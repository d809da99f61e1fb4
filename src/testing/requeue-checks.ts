import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { check, FAIL, randomHash, type StoreCheck } from './store-probe.js';

export const requeueChecks: readonly StoreCheck[] = [
  check(
    'job.overtaken',
    'a later success of its principal keeps a job FAILED, also once it is pruned',
    async (probe) => {
      const [overtaken, , ...others] = (await probe.submitInOrder(4)) as [string, ...string[]];
      for (const verdict of [FAIL, undefined, FAIL, FAIL]) await probe.runNext(verdict);
      await probe.jobs.cancelJob({ api: probe.api, id: await probe.submit() }, probe.deadline);
      await probe.submit(probe.newJob({ owner: randomHash() }));
      await probe.runNext();
      assert.deepEqual(await probe.requeue(), others);

      const { count } = await probe.jobs.pruneJobs({ api: probe.api, olderThanMs: 0, limit: 9 }, probe.deadline);
      assert.deepEqual([count, await probe.requeue({ jobId: overtaken })], [3, []]);
      await probe.expectJob(overtaken, { status: 'FAILED', failureCode: FAIL.failureCode });

      assert.deepEqual(await probe.requeue({ evenIfOvertaken: true }), [overtaken]);
      await probe.jobs.pruneJobs({ api: probe.api, olderThanMs: 0, limit: 9 }, probe.deadline);
      assert.equal(await probe.runNext(FAIL), overtaken);
      assert.deepEqual(await probe.requeue(), [], 'it is still overtaken when it has failed again');
    },
  ),

  check('job.requeue-steps', 'each step goes on after the last, whether that was requeued or not', async (probe) => {
    const ids = await probe.submitInOrder(4);
    for (const verdict of [FAIL, FAIL, undefined, FAIL]) await probe.runNext(verdict);
    const request = { api: probe.api, limit: 2, evenIfOvertaken: false };
    const first = await probe.jobs.requeueJobs(request, probe.deadline);
    const second = await probe.jobs.requeueJobs({ ...request, after: first.at(-1) }, probe.deadline);
    const outcome = (at: number, isOvertaken: boolean) => ({ id: ids[at], correlationId: 'correlation', isOvertaken });
    assert.deepEqual(
      [first, second].map((step) => step.map(({ createdAt, ...rest }) => rest)),
      [[outcome(0, true), outcome(1, true)], [outcome(3, false)]],
    );
  }),

  check(
    'job.overtaken-running',
    'a later job keeps a job FAILED while it runs, and no longer if it fails',
    async (probe) => {
      const ids = await probe.submitInOrder(2);
      await probe.runNext(FAIL);
      const later = await probe.claim();
      const meanwhile = await probe.requeue();
      await later.release(FAIL, probe.deadline);
      assert.deepEqual([meanwhile, await probe.requeue()], [[], ids]);
    },
    true,
  ),

  check(
    'job.requeue-race',
    'of a requeue and the claim of a later job, exactly one comes first',
    async (probe) => {
      for (let round = 0; round < 40; round++) {
        const [jobId, later] = await probe.submitInOrder(2);
        await probe.runNext(FAIL);
        const [requeued, ran] = await Promise.all([
          probe.requeue({ jobId }),
          sleep(round % 3).then(() => probe.runNext()),
        ]);
        assert.notEqual(requeued.length > 0, ran === later);
        while (await probe.runNext());
      }
    },
    true,
  ),
];
