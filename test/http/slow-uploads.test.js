// These requests go straight to `api.handle`, so that the test decides when each part of each body arrives.
import { setImmediate as tick } from 'node:timers/promises';
import { createEtlApi, memoryStore } from 'etl-contract';
import { expect, onTestFinished, test, vi } from 'vitest';
import { times } from '../support/serve.js';

const PART = Buffer.alloc(10_000, ' ');

/** An API on a clock that the test moves. */
function start() {
  vi.useFakeTimers({ toFake: ['performance', 'setTimeout', 'clearTimeout'] });
  onTestFinished(() => vi.useRealTimers());
  const api = createEtlApi({ name: 'uploads', store: memoryStore(), target() {}, onError() {} });

  /** Begins an upload of `parts` times 10 kB. */
  function begin(principal, parts) {
    let sink;
    let sent = 0;
    const upload = {
      sendPart() {
        if (!sink) return;
        sink.data(PART);
        if (++sent < parts) return;
        sink?.data(Buffer.from('[]'));
        sink?.end();
        sink = undefined;
      },
    };
    upload.status = api
      .handle(api.match('POST', '/api/etl/process'), {
        path: '/api/etl/process',
        query: '',
        header: (name) => (name === 'content-length' ? String(parts * PART.length + 2) : undefined),
        principal: () => principal,
        readBody(given) {
          sink = given;
          return () => {
            sink = undefined;
            upload.isRefused = true;
          };
        },
      })
      .then(({ status }) => status);
    return upload;
  }

  /** `count` principals that upload 900 kB at 100 kB/s, and start again when they are refused. */
  function crowdOf(count, name) {
    const beginSlow = (n) => begin(`${name}-${n}`, 90);
    const uploads = times(count, beginSlow);
    const crowd = { firstUploads: [...uploads], refusals: 0 };
    crowd.sendFor100Ms = async () => {
      await tick();
      for (const [n, upload] of uploads.entries()) {
        upload.sendPart();
        if (!upload.isRefused) continue;
        crowd.refusals++;
        uploads[n] = beginSlow(n);
      }
    };
    return crowd;
  }
  return { begin, crowdOf };
}

test('slow uploads that were admitted finish, however many others want their memory', async () => {
  const { crowdOf } = start();
  const [early, late] = [crowdOf(30, 'early'), crowdOf(120, 'late')];
  for (let step = 0; step < 90; step++) {
    vi.advanceTimersByTime(100);
    await early.sendFor100Ms();
    await late.sendFor100Ms();
  }
  expect([early.refusals, late.refusals > 0]).toEqual([0, true]);
  expect(await Promise.all(early.firstUploads.map(({ status }) => status))).toEqual(times(30, () => 200));
});

test('beside 400 slow uploads, a client on a quick line gets no 503', async () => {
  const { begin, crowdOf } = start();
  const crowd = crowdOf(400, 'slow');
  const statuses = [];
  for (let step = 0; step < 40; step++) {
    vi.advanceTimersByTime(100);
    const quick = begin('quick', 50);
    await tick();
    times(25, quick.sendPart);
    await crowd.sendFor100Ms();
    times(25, quick.sendPart);
    statuses.push(quick.status);
  }
  expect(new Set(await Promise.all(statuses))).toEqual(new Set([200]));
  expect(crowd.refusals).toBeGreaterThan(0);
});
