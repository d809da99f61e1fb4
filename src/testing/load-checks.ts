// These checks pass at once for a store that has no `loads`.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Claim, NewJob } from '../store/job-queue.js';
import type { LoadLimits, LoadStore, Part } from '../store/load-store.js';
import { atOnce, check, FAIL, gate, type Probe, randomHash, type StoreCheck, stored } from './store-probe.js';

const LIMITS: LoadLimits = { maxBytes: 1_000_000, maxIdleMs: 60_000 };
const NOT_FOUND = { errorCode: 'etl_load_part_not_found' };
const TOO_LARGE = { errorCode: 'etl_load_too_large' };

/** The payload of this part has 10 bytes. */
const PART: Part = { payload: '[{"ß":1}]', recordCount: 1, notes: undefined };

/** Helps a check to send and run one load. */
class Load {
  readonly job: NewJob<unknown>;
  private readonly loads: LoadStore;
  private partIds: readonly string[] = [];

  constructor(
    private readonly probe: Probe,
    owner = probe.principalHash,
  ) {
    this.job = probe.newJob({ owner, payload: Buffer.from('{}'), recordCount: 0 });
    this.loads = probe.jobs.loads as LoadStore;
  }

  /** Returns the part's id. */
  async add(limits: Partial<LoadLimits> = {}, part = PART, id = randomHash()): Promise<string> {
    const { key, owner } = this.job;
    const newPart = { ...part, api: key.api, owner, keyHash: key.hash, id, payload: Buffer.from(part.payload) };
    await this.loads.addPart(newPart, { ...LIMITS, ...limits }, this.probe.deadline);
    return id;
  }

  async submit(partIds: readonly string[], isSnapshot = false, limits = LIMITS): Promise<this> {
    const outcome = await this.loads.submitLoad(this.job, { partIds, isSnapshot }, limits, this.probe.deadline);
    assert.deepEqual(outcome, stored(this.job.key));
    this.partIds = partIds;
    return this;
  }

  claim(): Promise<Claim<unknown>> {
    return this.probe.claim({ jobId: this.job.id, isOrdered: false });
  }

  /** Completes the job with a work that opens the load, calls `then` and reads the parts at these positions. */
  async run(positions: readonly number[] = [], then?: () => unknown): Promise<(Part | undefined)[] | 'superseded'> {
    let found: (Part | undefined)[] | 'superseded' = 'superseded';
    const claim = await this.claim();
    await claim.complete(async (tx, deadline) => {
      const read = await this.loads.openLoad(tx, this.job.id, this.partIds, deadline);
      if (read === 'superseded') return undefined;
      await then?.();
      found = [];
      for (const position of positions) found.push(await read(position, deadline));
      return undefined;
    }, this.probe.deadline);
    return found;
  }
}

function loadCheck(
  id: string,
  title: string,
  body: (probe: Probe) => Promise<void>,
  needsSessions = false,
): StoreCheck {
  return check(id, title, async (probe) => probe.jobs.loads && body(probe), needsSessions);
}

export const loadChecks: readonly StoreCheck[] = [
  loadCheck(
    'load.except',
    'a claim with exceptLoads passes a load, which stays due for other claims',
    async (probe) => {
      const load = await new Load(probe, randomHash()).submit([]);
      const other = await probe.submit();
      for (const [exceptLoads, expected] of [
        [true, other],
        [true, undefined],
        [false, load.job.id],
      ] as const) {
        assert.equal((await probe.poll()).due, true);
        const claim = await probe.tryClaim({ exceptLoads });
        await claim?.complete(probe.insert(), probe.deadline);
        assert.equal(claim?.jobs[0]?.id, expected);
      }
    },
  ),

  loadCheck('load.parts', 'a job reads its parts as they were stored, in the listed order and again', async (probe) => {
    const load = new Load(probe);
    const large = { payload: JSON.stringify([{ a: '😀'.repeat(50_000) }, {}]), recordCount: 2, notes: '["ß"]' };
    const [b, a] = [await load.add({}, large), await load.add()];
    await load.add({}, large, a);
    await load.submit([a, b, a]);
    await probe.expectJob(load.job.id, { status: 'PENDING', recordCount: 4 });
    assert.deepEqual(await load.run([0, 1, 2, 0, 1]), [PART, large, PART, PART, large]);
    await probe.expectJob(load.job.id, { status: 'SUCCEEDED' });
  }),

  loadCheck(
    'load.not-found',
    'a list with a part of another key makes no job, and leaves the key free',
    async (probe) => {
      const load = new Load(probe);
      const [own, foreign] = [await load.add(), await new Load(probe).add()];
      await assert.rejects(load.submit([own, foreign]), NOT_FOUND);
      assert.equal(await probe.find(load.job.id), undefined);
      await load.submit([own]);
      await load.submit([foreign]);
    },
  ),

  loadCheck('load.limit', "a principal's parts keep to the limit, also when they come at once", async (probe) => {
    const loads = [new Load(probe), new Load(probe)];
    const add = (index: number): unknown => loads[index % 2]?.add({ maxBytes: 30 }).catch(({ errorCode }) => errorCode);
    const outcomes = await atOnce(8, async (index) => add(index));
    assert.equal(outcomes.filter((outcome) => outcome === TOO_LARGE.errorCode).length, 5);
    await new Load(probe, randomHash()).add({ maxBytes: 10 });
  }),

  loadCheck('load.room', 'a part counts once, and only while it is listed and its job is unfinished', async (probe) => {
    const limits = { maxBytes: 20 };
    const endings = [
      (load: Load) => load.run(),
      (load: Load) => load.claim().then((claim) => claim.release(FAIL, probe.deadline)),
      (load: Load) => probe.jobs.cancelJob({ api: probe.api, id: load.job.id }, probe.deadline),
    ];
    for (const end of endings) {
      const load = new Load(probe);
      const ids = [await load.add(limits), await load.add(limits)];
      await load.add(limits, PART, ids[0]);
      await load.submit(ids);
      await load.add(limits);
      await assert.rejects(new Load(probe).add(limits), TOO_LARGE);
      await end(load);
    }
    const last = new Load(probe);
    await last.submit([await last.add(limits), await last.add(limits)].slice(1));
    await new Load(probe).add(limits);
  }),

  loadCheck('load.requeue', 'a FAILED load keeps its parts', async (probe) => {
    const load = new Load(probe);
    await load.submit([await load.add()]);
    await probe.runNext(FAIL);
    await probe.requeue();
    assert.deepEqual(await load.run([0]), [PART]);
  }),

  loadCheck('load.expiry', 'only a load without a job expires, and then frees its room', async (probe) => {
    const expire = async (olderThanMs: number): Promise<unknown> =>
      (await probe.jobs.loads?.expireLoads({ api: probe.api, olderThanMs, limit: 9 }, probe.deadline))?.count;
    const [kept, abandoned] = [new Load(probe), new Load(probe)];
    await kept.submit([await kept.add()]);
    const id = await abandoned.add();
    await sleep(5);
    await assert.rejects(abandoned.submit([id], false, { ...LIMITS, maxIdleMs: 1 }), NOT_FOUND);
    const next = await abandoned.add({ maxBytes: 20, maxIdleMs: 1 });
    await sleep(5);
    assert.deepEqual([await expire(60_000), await expire(1)], [0, 1]);
    await assert.rejects(abandoned.submit([next]), NOT_FOUND);
    assert.deepEqual(await kept.run([0]), [PART]);
  }),

  loadCheck('load.refused-part', 'a part that is refused does not put off the expiry of its load', async (probe) => {
    const load = new Load(probe);
    const id = await load.add();
    await sleep(100);
    await assert.rejects(load.add({ maxBytes: 10 }), TOO_LARGE);
    await assert.rejects(load.submit([id], false, { ...LIMITS, maxIdleMs: 90 }), NOT_FOUND);
  }),

  loadCheck(
    'load.superseded',
    'a snapshot supersedes earlier ones of its principal, also once it is pruned',
    async (probe) => {
      const [oldest, older] = [await new Load(probe).submit([], true), await new Load(probe).submit([], true)];
      const others = [await new Load(probe).submit([]), await new Load(probe, randomHash()).submit([], true)];
      const [newer, newest] = [await new Load(probe).submit([], true), await new Load(probe).submit([], true)];
      assert.deepEqual(await newer.run(), []);
      await probe.jobs.pruneJobs({ api: probe.api, olderThanMs: 0, limit: 9 }, probe.deadline);
      for (const load of [oldest, older]) assert.equal(await load.run(), 'superseded');
      for (const load of [...others, newest]) assert.deepEqual(await load.run(), []);
    },
  ),

  loadCheck(
    'load.snapshot-race',
    'a snapshot waits while another of its principal is open',
    async (probe) => {
      const [older, newer] = [await new Load(probe).submit([], true), await new Load(probe).submit([], true)];
      const { opened, open } = gate();
      const outcomes = [newer.run([], () => Promise.all([open(), sleep(100)])), opened.then(() => older.run())];
      assert.deepEqual(await Promise.all(outcomes), [[], 'superseded']);
    },
    true,
  ),

  loadCheck(
    'load.cancelled',
    'a load that is cancelled while it runs gets no further part',
    async (probe) => {
      const load = new Load(probe);
      await load.submit([await load.add()]);
      const cancel = (): unknown => probe.jobs.cancelJob({ api: probe.api, id: load.job.id }, probe.deadline);
      assert.deepEqual(await load.run([0], cancel), [undefined]);
    },
    true,
  ),
];
