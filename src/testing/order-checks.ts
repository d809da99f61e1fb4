import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { atOnce, check, FAIL, RETRY_LATER, randomHash, type StoreCheck } from './store-probe.js';

export const orderChecks: readonly StoreCheck[] = [
  check('job.order', 'a job that waits holds up its line, and a FAILED or CANCELLED one does not', async (probe) => {
    const { api, jobs, deadline } = probe;
    const [a, b, c, d] = (await probe.submitInOrder(4)) as [string, string, string, string];
    assert.equal(await probe.runNext({ kind: 'hand_back' }), a);
    assert.equal(await probe.runNext(RETRY_LATER), a);
    assert.deepEqual([await probe.runNext(), await probe.runNext(undefined, { jobId: b })], [undefined, undefined]);
    assert.deepEqual(await jobs.findFirstInLine({ api, id: c }, deadline), { job: await probe.find(a), isDue: false });

    await jobs.cancelJob({ api, id: a }, deadline);
    assert.deepEqual(await jobs.findFirstInLine({ api, id: a }, deadline), { job: await probe.find(b), isDue: true });
    assert.deepEqual([await probe.runNext(FAIL), await probe.runNext()], [b, c]);
    await probe.requeue({ evenIfOvertaken: true });
    assert.deepEqual([await probe.runNext(), await probe.runNext()], [b, d], 'a requeued job has its old place');
  }),

  check('job.no-order', 'without order, a job that waits holds up nothing', async (probe) => {
    await probe.submitInOrder(2);
    const next = { isOrdered: false };
    assert.ok(await probe.runNext(RETRY_LATER, next));
    assert.ok(await probe.runNext(undefined, next));
    assert.equal(await probe.runNext(undefined, next), undefined);
    assert.deepEqual([await probe.submit()], [await probe.runNext(undefined, next)]);
  }),

  check('job.turns', 'no backlog keeps another principal waiting, with order or without', async (probe) => {
    await probe.submitInOrder(4);
    for (const isOrdered of [true, false]) {
      const id = await probe.submit(probe.newJob({ owner: randomHash() }));
      await sleep(2);
      const both = [await probe.runNext(undefined, { isOrdered }), await probe.runNext(undefined, { isOrdered })];
      assert.ok(both.includes(id), 'principals are served in rotation');
    }
  }),

  check('job.except', 'a principal that is left out gets no job, and keeps its place', async (probe) => {
    for (const isOrdered of [true, false]) {
      const owner = randomHash();
      const [passed, other] = [await probe.submit(probe.newJob({ owner })), await probe.submit()];
      const without = { isOrdered, exceptOwners: [owner] };
      assert.equal(await probe.runNext(undefined, { ...without, jobId: passed }), undefined);
      assert.deepEqual(
        [await probe.runNext(undefined, without), await probe.runNext(undefined, without)],
        [other, undefined],
      );
      assert.equal(await probe.runNext(undefined, { isOrdered }), passed);
    }
  }),

  check('job.successor', 'a successor is the next in line, and comes only when the worker wants one', async (probe) => {
    for (const isOrdered of [true, false]) {
      const ids = await probe.submitInOrder(4);
      const ran: string[] = [];
      let claim = await probe.tryClaim({ isOrdered });
      while (claim) {
        const id = claim.jobs[0]?.id as string;
        const wantsNext = ran.push(id) !== 2;
        assert.equal(await claim.complete(probe.insert(), probe.deadline, { wantsNext: () => wantsNext }), true);
        assert.ok(wantsNext || !claim.successor, 'no successor was wanted');
        claim = claim.successor ?? (await probe.tryClaim({ isOrdered }));
      }
      assert.deepEqual(isOrdered ? ran : ran.sort(), isOrdered ? ids : ids.toSorted());
    }
    await probe.expectRows(8);
  }),

  check(
    'job.successor-order',
    'a job that is requeued during a claim runs before one that is submitted after that',
    async (probe) => {
      const [requeued] = await probe.submitInOrder(3);
      await probe.runNext(FAIL);
      let claim = await probe.tryClaim();
      await probe.requeue({ evenIfOvertaken: true });
      const later = await probe.submit();
      const ran: unknown[] = [];
      for (; claim; claim = claim.successor ?? (await probe.tryClaim())) {
        ran.push(claim.jobs[0]?.id);
        await claim.complete(probe.insert(), probe.deadline, { wantsNext: () => true });
      }
      assert.deepEqual(
        ran.filter((id) => id === requeued || id === later),
        [requeued, later],
      );
    },
    true,
  ),

  check(
    'job.order-race',
    "rival workers run one of a principal's jobs at a time, in order, while more arrive",
    async (probe) => {
      const lines = Array.from({ length: 3 }, () => ({ owner: randomHash(), ran: [] as string[], running: 0 }));
      let [left, mostAtOnce] = [60, 0];
      const work = async (): Promise<void> => {
        while (left > 0) {
          const claim = await probe.tryClaim();
          const [job] = claim?.jobs ?? [];
          const line = lines.find(({ owner }) => owner === job?.principal);
          if (!claim || !job || !line) {
            await probe.deadline.race(sleep(1));
            continue;
          }
          mostAtOnce = Math.max(mostAtOnce, ++line.running);
          line.ran.push(job.id);
          await sleep(left-- % 3);
          line.running--;
          await claim.complete(probe.insert(), probe.deadline);
        }
      };
      const submitting = lines.map(({ owner }) => probe.submitInOrder(20, { owner, principal: owner }));
      const [, ...submitted] = await Promise.all([atOnce(5, work), ...submitting]);
      assert.deepEqual([mostAtOnce, lines.map((line) => line.ran)], [1, submitted]);
    },
    true,
  ),
];
