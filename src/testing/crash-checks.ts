import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Claim, PollRequest, QueueState } from '../store/job-queue.js';
import { check, FAIL, type Probe, type StoreCheck } from './store-probe.js';

async function pollUntilRecovered(probe: Probe, changes?: Partial<PollRequest>): Promise<QueueState> {
  for (; ; await sleep(100)) {
    probe.deadline.check();
    const state = await probe.poll(changes);
    if (state.recovered.length > 0) return state;
  }
}

/** Lets a frozen worker wake, and returns whether it could still change its job. */
function wake(probe: Probe, frozen: Claim<unknown>): Promise<boolean> {
  return frozen.complete(probe.insert(), probe.deadline).catch(() => frozen.release(FAIL, probe.deadline));
}

export const crashChecks: readonly StoreCheck[] = [
  check(
    'job.recovery',
    'a frozen worker commits nothing, and its job keeps its place but runs only alone',
    async (probe) => {
      const [id, next] = (await probe.submitInOrder(2)) as [string, string];
      const frozen = await probe.claim({ timeoutMs: 100 });
      await probe.expectJob(id, { status: 'RUNNING' });
      assert.equal((await pollUntilRecovered(probe)).crashedJobId, id);
      await probe.expectJob(id, { status: 'PENDING', crashCount: 1 });
      assert.deepEqual([await probe.runNext(), await probe.runNext(undefined, { jobId: id })], [undefined, undefined]);
      const heir = await probe.claim({ jobId: id, isAlone: true });
      assert.deepEqual([await wake(probe, frozen), await heir.complete(probe.insert(), probe.deadline)], [false, true]);
      await probe.expectRows(1);
      assert.equal(await probe.runNext(), next);
    },
    true,
  ),

  check(
    'job.exhaustion',
    'a job is FAILED once it has crashed as often as the worker allows',
    async (probe) => {
      const [jobId, next] = (await probe.submitInOrder(2)) as [string, string];
      for (const status of ['PENDING', 'FAILED']) {
        const frozen = await probe.claim({ jobId, isAlone: true, timeoutMs: 100 });
        const { recovered } = await pollUntilRecovered(probe, { maxCrashes: 2, exhaustedCode: 'given_up' });
        await wake(probe, frozen);
        assert.deepEqual(recovered, [{ ...recovered[0], id: jobId, status }]);
      }
      await probe.expectJob(jobId, { status: 'FAILED', failureCode: 'given_up', crashCount: 2 });
      assert.equal(await probe.runNext(), next);
    },
    true,
  ),

  check('job.recovery-lease', 'the lease has one holder until it ends', async (probe) => {
    const [first, second] = [randomUUID(), randomUUID()];
    const lease = (holder: string, ms: number) => probe.jobs.leaseRecovery({ holder, ms }, probe.deadline);
    assert.deepEqual(
      [await lease(first, 9_000), await lease(second, 9_000), await lease(first, 1)],
      [true, false, true],
    );
    await sleep(20);
    assert.deepEqual([await lease(second, 9_000), await lease(first, 0), await lease(second, 0)], [true, false, true]);
  }),
];
