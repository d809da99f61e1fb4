import { randomUUID } from 'node:crypto';
import { EtlProblem, receipt } from 'etl-contract';
import { describe, expect, test } from 'vitest';
import { dropAnswer } from '../support/gateway.js';
import { gate } from '../support/serve.js';
import { jsonLines, numbered, save, startLoading } from './loading.js';

const RECORDS = numbered(25);
const ATOMIC = ['--atomic', '--batch-size', 2];
const schema = { type: 'object', properties: { qty: { type: 'integer' } } };

/** Refuses the records with `bad`, which only shows when the job runs. */
function target(records, { tx }) {
  const errors = records.flatMap(({ bad }, at) => (bad ? { pointer: `/${at}/bad`, rule: 'no', detail: 'is set' } : []));
  if (errors.length > 0) throw new EtlProblem('etl_invalid_record', { errors });
  tx.insert(records);
  return receipt({ inserted: records.length });
}

/** Takes snapshots as if the principal had 30 rows. */
const withSnapshots = Object.assign((...args) => target(...args), {
  async snapshot(batches, { tx, maxMissing = 3 }) {
    let inserted = 0;
    for await (const batch of batches) inserted += target(batch, { tx }).inserted;
    const missing = 30 - inserted;
    if (missing > maxMissing) throw new EtlProblem('etl_snapshot_too_many_missing', { extensions: { missing } });
    return receipt({ inserted, missing });
  },
});

async function start(api, handle) {
  const loading = await startLoading({ loads: true, extendedProblems: true, schema, target, ...api }, handle);
  loading.server.startWorker();
  return loading;
}

const isPart = ({ url }) => url.includes('/loads/parts');
/** The flags that a message tells the user to add first. */
const advisedIn = ({ stdout }) => /again with (--.*?)(\. |\n)/.exec(stdout)[1].split(' ');

test('sends several parts at a time, and stores them in the order of the file, once', async () => {
  const fourth = gate();
  const { load, rows } = await start({}, async ({ number, forward }) => {
    // The first part goes alone. The second is answered only when three more have come.
    if (number === 5) fourth.open();
    if (number === 2) await fourth.opened;
    return forward();
  });
  expect(await load(RECORDS, ...ATOMIC)).toEqual({
    code: 0,
    stdout: '25 records: 25 inserted, 0 updated, 0 unchanged.\n',
    stderr: '',
  });
  expect((await load(RECORDS, ...ATOMIC)).stdout).toMatch(
    /^25 records: 25 already stored\. .* 25 inserted.* new --label/,
  );
  expect(rows).toEqual(RECORDS);
});

test('shows the upload and the wait on a terminal', async () => {
  const { run } = await start();
  const { stderr } = await run([save(RECORDS), ...ATOMIC], { isTTY: true });
  expect(stderr).toMatch(/uploading \[#+\] 100% 25\/25.*waiting for a worker: job [0-9a-f-]{36}/s);
});

describe('the same command again', () => {
  test.each([
    ['a part', ({ number }) => number === 6],
    ['the submission', ({ url }) => url.endsWith('/loads')],
    ['a look at the job', ({ method }) => method === 'GET'],
  ])('ends the load after a kill during %s', async (_, isFatal) => {
    let first;
    const { launch, load, rows } = await start({}, async (request) => {
      if (!first || !isFatal(request)) return request.forward();
      await request.forward();
      first.child.kill('SIGKILL');
    });
    first = launch([save(RECORDS), ...ATOMIC.map(String)]);
    expect((await first.result).code).toBe(null);
    first = undefined;
    expect([(await load(RECORDS, ...ATOMIC)).code, rows]).toEqual([0, RECORDS]);
  });

  test.each([{ maxBatchRecords: 3 }, { maxPayloadBytes: 150 }])(
    'lists the same parts under %o, in whatever order the answers come',
    async (limits) => {
      // The later records are longer, so that a 413 comes while other parts are under way.
      const records = numbered(40).map((record, at) => (at < 20 ? record : { ...record, note: 'x'.repeat(at) }));
      let seed = 1;
      const { load, rows, requests } = await start(limits, async ({ forward }) => {
        seed = (seed * 16807) % 2147483647;
        await new Promise((resolve) => setTimeout(resolve, seed % 9));
        return forward();
      });
      for (const _ of [1, 2, 3]) expect((await load(records, '--atomic', '--batch-size', 7)).code).toBe(0);
      expect(new Set(requests.filter(({ url }) => url.endsWith('/loads')).map(({ body }) => body)).size).toBe(1);
      expect(rows).toEqual(records);
    },
  );

  test('lists the same parts where their numbers are too large when written out', async () => {
    const { load, rows } = await start({ maxPayloadBytes: 400 });
    const text = RECORDS.slice(0, 6)
      .map(({ id }) => `{"id":"${id}","n":1e500}\n`)
      .join('');
    expect([(await load(text, '--atomic')).code, (await load(text, '--atomic')).code, rows.length]).toEqual([0, 0, 6]);
  });

  test('is advised after a requeue, since a new label would apply the records twice', async () => {
    let isMended = false;
    const { load, rows, server } = await start({ target: (...args) => (isMended ? target(...args) : null.bug) });
    const { stdout, stderr } = await load(RECORDS, ...ATOMIC);
    expect(stdout).toMatch(
      /If they requeue it, run the same command again.* If not, run again with --label first-try2/,
    );
    isMended = true;
    await server.api.requeueJob(/job (\S+) failed/.exec(stderr)[1]);
    expect([(await load(RECORDS, ...ATOMIC)).code, rows]).toEqual([0, RECORDS]);
  });

  test('with other cuts applies nothing, and warns that the first load may have been applied', async () => {
    const { load, rows } = await start();
    await load(RECORDS, ...ATOMIC);
    const { code, stderr, stdout } = await load(RECORDS, '--atomic');
    expect([code, rows]).toEqual([1, RECORDS]);
    expect(stderr).toMatch(/other batch limits\. If that load did not fail, it has been or will be applied/);
    expect(stdout).toContain('this run stored nothing');
  });

  test('is advised when the server goes away after the submission', async () => {
    let isDown = true;
    const { load, rows } = await start({}, (request) => {
      if (request.method === 'GET' && isDown) return { status: 500, headers: {}, body: '' };
      return request.number === 2 ? dropAnswer(request) : request.forward();
    });
    const { code, stdout } = await load(RECORDS, '--atomic');
    expect([code, stdout]).toEqual([1, expect.stringContaining('Run the same command again to learn how it ends')]);
    isDown = false;
    expect([(await load(RECORDS, '--atomic')).code, rows]).toEqual([0, RECORDS]);
  });
});

describe('a bad record', () => {
  const spoil = (members, ...indexes) =>
    RECORDS.map((record, at) => (indexes.includes(at) ? { ...record, ...members } : record));

  test.each([true, false])(
    'in a part is named and leaves the label free, with extendedProblems %s',
    async (extended) => {
      const { load, rows } = await start({ extendedProblems: extended });
      const { code, stderr, stdout } = await load(
        `\n${jsonLines(spoil({ qty: 'x' }, 12, 13))}`,
        '--atomic',
        '--batch-size',
        4,
      );
      expect(stderr.match(/line \d+ \(index \d+\)(: \/qty)?/g)).toEqual(
        extended ? ['line 14 (index 12): /qty', 'line 15 (index 13): /qty'] : ['line 14 (index 12)'],
      );
      expect([code, rows, stdout]).toEqual([1, [], expect.stringContaining('run the same command again')]);
      expect([(await load(RECORDS, '--atomic', '--batch-size', 4)).code, rows]).toEqual([0, RECORDS]);
    },
  );

  test('that fails the job is named, and the mended file goes in under the advised label', async () => {
    const { load, rows } = await start();
    const failed = await load(`\n${jsonLines(spoil({ bad: true }, 20, 21))}`, ...ATOMIC);
    expect(failed.stderr.match(/line .*/g)).toEqual([
      'line 22 (index 20): /bad: is set (no)',
      'line 23 (index 21): /bad: is set (no)',
    ]);
    expect([failed.code, rows, advisedIn(failed)]).toEqual([1, [], ['--label', 'first-try2']]);
    const unadvised = await load(RECORDS, ...ATOMIC);
    expect([unadvised.code, advisedIn(unadvised)]).toEqual([1, advisedIn(failed)]);
    expect([(await load(RECORDS, ...ATOMIC, ...advisedIn(failed))).code, rows]).toEqual([0, RECORDS]);
  });

  test('that fails the job of a server without extendedProblems is not named, and the message says why', async () => {
    const { load } = await start({ extendedProblems: false });
    const { stderr } = await load(spoil({ bad: true }, 20), ...ATOMIC);
    expect(stderr).toMatch(/\(etl_invalid_record\)\. .* extendedProblems/);
  });

  test('that the loader finds is not sent off to --rejects', async () => {
    const { load, requests } = await start();
    const { code, stderr } = await load('{"id":"a"}\n{"id":}\n', '--atomic');
    expect([code, requests, stderr]).toEqual([1, [], expect.stringMatching(/line 2 .* --dry-run alone/)]);
  });
});

describe('--snapshot', () => {
  test('says how many rows were missing, and what to run to remove them', async () => {
    const { load, rows } = await start({ target: withSnapshots });
    const failed = await load(RECORDS, '--snapshot');
    expect([failed.code, rows, failed.stderr]).toEqual([1, [], expect.stringContaining('would remove 5 rows')]);
    expect(advisedIn(failed)).toEqual(['--max-missing', '5', '--label', 'first-try2']);
    expect(advisedIn(await load(RECORDS, '--snapshot', '--max-missing', 5))).toEqual(['--label', 'first-try2']);
    const counts = '25 inserted, 0 updated, 0 unchanged, 5 missing.';
    expect((await load(RECORDS, '--snapshot', ...advisedIn(failed))).stdout).toBe(`25 records: ${counts}\n`);
    expect((await load(RECORDS, '--snapshot', ...advisedIn(failed))).stdout).toContain(`earlier run counted ${counts}`);
    expect(rows).toEqual(RECORDS);
  });

  test('sends an empty file, which --atomic does not', async () => {
    const { load, requests } = await start({ target: withSnapshots });
    expect([(await load('', '--atomic')).code, requests]).toEqual([0, []]);
    expect((await load('', '--snapshot', '--max-missing', 30)).stdout).toBe('0 records: 0 stored, 30 missing.\n');
  });

  test('says so if a missing row cannot be removed', async () => {
    const errors = [
      { pointer: '', rule: 'missing_row_in_use', detail: 'has no record for a row that cannot be removed' },
    ];
    const snapshot = () => Promise.reject(new EtlProblem('etl_invalid_record', { errors }));
    const { load } = await start({ target: Object.assign(() => {}, { snapshot }) });
    const { stderr, stdout } = await load(RECORDS, '--snapshot');
    expect(stderr).toMatch(/The load has no record for a row that cannot be removed.* \(missing_row_in_use\)/);
    expect(stdout).toContain('Put that row back into the file');
  });

  test('says so if a newer one has taken its place', async () => {
    const { load } = await start({ target: withSnapshots }, async ({ method, forward }) => {
      if (method !== 'GET') return forward();
      const job = { jobRecordId: randomUUID(), jobStatus: 'SUCCEEDED', result: { superseded: true } };
      return { status: 200, headers: {}, body: JSON.stringify(job) };
    });
    expect((await load(RECORDS, '--snapshot')).stdout).toContain('a newer snapshot has taken the place');
  });
});

test.each([
  ['has no loads', { loads: false }, ['--atomic'], /needs the option loads/],
  ['takes no snapshots', {}, ['--snapshot'], /etl_snapshot_not_offered/],
  ['keeps fewer bytes', { maxLoadBytes: 100 }, ATOMIC, /etl_load_too_large/],
])('stores nothing on a server that %s', async (_, api, args, message) => {
  const { load, rows, requests } = await start(api);
  const { code, stderr, stdout } = await load(RECORDS, ...args);
  expect([code, rows, stderr]).toEqual([1, [], expect.stringMatching(message)]);
  expect(stdout).toContain('this run stored nothing');
  expect(requests.length).toBeLessThan(9);
});

test('does not take an empty snapshot as submitted to a server without loads', async () => {
  const { load } = await start({ loads: false });
  expect((await load('', '--snapshot')).stdout).toContain('this run stored nothing');
});

test('says that the parts of a load that is too large keep their room', async () => {
  const { load } = await start({ maxLoadBytes: 100 });
  expect((await load(RECORDS, ...ATOMIC)).stdout).toMatch(/count toward .*maxLoadBytes for 24 hours.* same --label/);
});

test('stops as soon as it is plain that the parts would be too many', async () => {
  const { load, requests } = await start({ maxBatchRecords: 1 });
  const { code, stderr } = await load(numbered(10_001), '--atomic', '--batch-size', 2);
  expect([code, requests.filter(isPart).length]).toEqual([1, 1]);
  expect(stderr).toMatch(/more than 10000 parts, so it needs a --batch-size of 2 or more.* maxBatchRecords/);
});

test.each([
  [['--atomic', '--dry-run'], /run with --dry-run and without --atomic/],
  [['--snapshot', '--rejects', 'no/such/file'], /run with --dry-run and without --snapshot/],
  [['--atomic', '--max-missing', 1], /--max-missing needs --snapshot/],
  [['--snapshot', '--max-missing', '10%'], /whole number/],
  [['--max-rejects', 1], /--max-rejects needs --rejects or --dry-run/],
])('%j is misuse', async (args, message) => {
  const { load, requests } = await startLoading();
  const { code, stderr } = await load(RECORDS, ...args);
  expect([code, requests, stderr]).toEqual([2, [], expect.stringMatching(message)]);
});
