import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { EtlProblem } from '../problems/problem.js';
import { atOnce, check, RETRY_LATER, randomHash, type StoreCheck } from './store-probe.js';

export const claimChecks: readonly StoreCheck[] = [
  check('job.claim', 'claims go oldest first, within one API, and carry what was submitted', async (probe) => {
    const jobs = [probe.newJob(), probe.newJob({ context: undefined })];
    for (const job of jobs) await probe.submit(job);
    assert.equal(await probe.tryClaim({ api: `${probe.api}-2` }), undefined);
    const { bookmark, ...state } = await probe.poll();
    assert.deepEqual(state, { due: true, crashedJobId: undefined, recovered: [] });
    for (const { id, principal, context, payload, recordCount, correlationId } of jobs) {
      const claim = await probe.claim({ bookmark });
      const isDone = await claim.complete(probe.insert(), probe.deadline);
      const progress = { attemptCount: 1, failures: 0, failingForMs: 0, skipsInvalid: false, result: undefined };
      const input = { principal, context, payload: Buffer.from(payload).toString() };
      assert.deepEqual(claim.jobs, [{ id, recordCount, correlationId, ...input, ...progress }]);
      assert.equal(isDone, true);
      await probe.expectJob(id, { status: 'SUCCEEDED', attemptCount: 1 });
    }
    assert.deepEqual([await probe.tryClaim(), (await probe.poll()).due], [undefined, false]);
    await probe.expectRows(2);
  }),

  check('job.claim-race', 'rival workers run each job once', async (probe) => {
    await atOnce(30, () => probe.submit());
    await atOnce(5, async () => {
      while (await probe.runNext(undefined, { isOrdered: false }));
    });
    await probe.expectRows(30);
  }),

  check('job.retry', 'a job that is to be retried stores nothing, and waits unless it is named', async (probe) => {
    const id = await probe.submit();
    const claim = await probe.claim();
    await assert.rejects(
      claim.complete(
        probe.insert(() => assert.fail('failed')),
        probe.deadline,
      ),
    );
    assert.equal(await claim.release(RETRY_LATER, probe.deadline), true);
    await probe.expectJob(id, { status: 'PENDING', attemptCount: 1, failure: RETRY_LATER.failure });
    assert.equal(await probe.tryClaim(), undefined);
    await sleep(20);
    const named = await probe.claim({ jobId: id });
    await named.release({ kind: 'hand_back' }, probe.deadline);
    assert.ok(named.jobs[0]?.failures === 1 && named.jobs[0].failingForMs > 0, 'the failure is counted and timed');
    await probe.expectJob(id, { status: 'PENDING', attemptCount: 1 });
    await probe.expectRows(0);
  }),

  check('job.result', "a job's result is the intake's until the work's own commits with it", async (probe) => {
    const resultOf = (id: string, owner = probe.principalHash) => probe.jobs.findResult({ id, owner }, probe.deadline);
    for (const result of ['{"n":1e1000,"s":"\\\\ \\"ß😀"}\n[]', 'NULL', undefined]) {
      const id = await probe.submit(probe.newJob({ skipsInvalid: true, result: 'from the intake' }));
      const claim = await probe.claim();
      await claim.complete(probe.insert(undefined, result), probe.deadline);
      assert.deepEqual([claim.jobs[0]?.skipsInvalid, claim.jobs[0]?.result], [true, 'from the intake']);
      assert.deepEqual([await resultOf(id), await resultOf(id, randomHash())], [result, undefined]);
      await probe.expectJob(id, { status: 'SUCCEEDED', skipsInvalid: true });
    }
  }),

  check('job.complete-again', 'after a refusal the claim holds, and only the last work commits', async (probe) => {
    const id = await probe.submit();
    const claim = await probe.claim();
    const refusal = new EtlProblem('etl_invalid_record');
    const refused = probe.insert(() => Promise.reject(refusal));
    for (let round = 0; round < 2; round++) {
      await assert.rejects(claim.complete(refused, probe.deadline), (error) => error === refusal);
    }
    assert.equal(await claim.complete(probe.insert(), probe.deadline), true);
    await probe.expectJob(id, { status: 'SUCCEEDED', attemptCount: 1 });
    await probe.expectRows(1);
  }),

  check('job.group', 'a group has one principal and one context, and each job its own result', async (probe) => {
    const ids = [...(await probe.submitInOrder(5)), ...(await probe.submitInOrder(2, { context: undefined }))];
    const foreign = await probe.submit(probe.newJob({ owner: randomHash(), principal: 'other' }));
    const request = { group: { maxJobs: 4, maxRecords: 3 } };
    const seen: string[] = [];
    for (let claim = await probe.tryClaim(request); claim; claim = await probe.tryClaim(request)) {
      const own = claim.jobs.map((job) => job.id);
      await claim.complete(probe.insert(undefined, own[0]), probe.deadline, own.length > 1 ? { results: own } : {});
      assert.equal(new Set(claim.jobs.map(({ principal, context }) => principal + context)).size, 1);
      assert.ok(own.length <= 3, 'a group keeps to its limits');
      for (const id of own) assert.equal(await probe.jobs.findResult({ api: probe.api, id }, probe.deadline), id);
      seen.push(...own);
    }
    assert.deepEqual([seen.filter((id) => id !== foreign), seen.length], [ids, 8]);
  }),
];
