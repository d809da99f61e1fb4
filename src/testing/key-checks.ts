import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { Deadline } from '../internal/deadline.js';
import { TransientError } from '../internal/transient-error.js';
import { atOnce, check, gate, type StoreCheck, stored } from './store-probe.js';

export const keyChecks: readonly StoreCheck[] = [
  check('write.unkeyed', 'a write without a key runs every time', async (probe) => {
    assert.deepEqual([await probe.write(undefined), await probe.write(undefined)], ['committed', 'committed']);
    await probe.expectRows(2);
  }),

  check('write.once', 'a committed key gives what it first stored, and runs nothing', async (probe) => {
    const { store, deadline } = probe;
    const key = probe.newKey();
    assert.equal(await store.findKey(key.hash, deadline), undefined);
    assert.deepEqual(await store.once(key, probe.insert(), deadline), stored(key));
    const other = { ...probe.newKey(''), hash: key.hash };
    assert.deepEqual(await store.once(other, () => assert.fail('ran again'), deadline), stored(key));
    assert.deepEqual(await store.findKey(key.hash, deadline), stored(key));
    await probe.expectRows(1);
  }),

  check('write.empty-response', 'an empty response is remembered', async (probe) => {
    const key = probe.newKey('');
    await probe.store.once(key, probe.insert(), probe.deadline);
    assert.deepEqual(await probe.write(key), stored(key));
  }),

  check('write.result', 'the result of the work commits with its key, and comes back unchanged', async (probe) => {
    const { store, deadline } = probe;
    const [key, result] = [probe.newKey(), '{"n":1.50, "ß":"😀\\u0000"}\n[]'];
    assert.equal(await store.transact(probe.insert(undefined, result), deadline), result);
    assert.deepEqual(await store.once(key, probe.insert(undefined, result), deadline), stored(key, result));
    assert.deepEqual(await probe.write(key, probe.insert(undefined, 'other')), stored(key, result));
    assert.deepEqual(await store.findKey(key.hash, deadline), stored(key, result));
  }),

  check('write.rollback', 'failed work stores neither rows nor key, and its error comes through', async (probe) => {
    const key = probe.newKey();
    const failure = new Error('the work failed');
    for (const each of [key, undefined]) {
      await assert.rejects(
        probe.write(
          each,
          probe.insert(() => Promise.reject(failure)),
        ),
        (error) => error === failure,
      );
    }
    await probe.expectRows(0);
    assert.equal(await probe.write(key), 'committed');
    await probe.expectRows(1);
  }),

  check(
    'write.in-progress',
    'a rival is told at once that the key is in progress',
    async (probe) => {
      const key = probe.newKey();
      const [started, finish] = [gate(), gate()];
      const first = probe.write(
        key,
        probe.insert(() => Promise.all([started.open(), finish.opened])),
      );
      await started.opened;
      try {
        assert.equal(await probe.write(key), 'in_progress');
        assert.equal(await probe.store.findKey(key.hash, probe.deadline), undefined);
      } finally {
        finish.open();
      }
      assert.equal(await first, 'committed');
      await probe.expectRows(1);
    },
    true,
  ),

  check('write.race', 'of many writes under one key, exactly one commits', async (probe) => {
    for (let round = 1; round <= 5; round++) {
      const key = probe.newKey();
      const outcomes = await atOnce(20, (index) => sleep(index % 5).then(() => probe.write(key)));
      assert.equal(outcomes.filter((outcome) => outcome === 'committed').length, 1);
      await probe.expectRows(round);
    }
  }),

  check('write.replay-race', 'replays that arrive together are never in progress', async (probe) => {
    const key = probe.newKey();
    await probe.store.once(key, probe.insert(), probe.deadline);
    for (const outcome of await atOnce(50, () => probe.write(key))) {
      assert.deepEqual(outcome, stored(key));
    }
  }),

  check('write.many-keys', 'writes under different keys all commit', async (probe) => {
    assert.deepEqual(new Set(await atOnce(30, () => probe.write(probe.newKey()))), new Set(['committed']));
    await probe.expectRows(30);
  }),

  check('write.deadline', 'work that never ends fails as transient, and frees its key', async (probe) => {
    const key = probe.newKey();
    const endless = probe.insert(() => gate().opened);
    await assert.rejects(
      Deadline.within(200, (deadline) => probe.write(key, endless, deadline)),
      TransientError,
    );
    while ((await probe.write(key)) === 'in_progress') await sleep(20);
    await probe.expectRows(1);
  }),

  check('write.late-use', 'a transaction that has ended takes no more writes', async (probe) => {
    let kept: unknown;
    await probe.write(probe.newKey(), async (tx) => {
      kept = tx;
      return undefined;
    });
    await assert.rejects(async () => probe.insert()(kept, probe.deadline));
    await probe.expectRows(0);
  }),

  check('write.dry-run', 'a store that offers dry runs gives their result, and commits nothing', async (probe) => {
    const { store, deadline } = probe;
    if (store.dryRun) assert.equal(await store.dryRun(probe.insert(undefined, 'ß'), deadline), 'ß');
    await probe.write(undefined);
    await probe.expectRows(1);
  }),

  check('prune.keys', 'old keys of one API are pruned in limited steps, and can write again', async (probe) => {
    const [keys, foreign] = [
      [probe.newKey(), probe.newKey(), probe.newKey()],
      { ...probe.newKey(), api: `${probe.api}-2` },
    ];
    for (const key of [...keys, foreign]) await probe.write(key);
    const prune = (olderThanMs: number, from?: number) =>
      probe.store.pruneKeys({ api: probe.api, olderThanMs, limit: 2, from }, probe.deadline);
    assert.equal((await prune(60_000)).count, 0);
    const first = await prune(0);
    assert.deepEqual([first.count, (await prune(0, first.reached)).count], [2, 1]);
    assert.equal(await probe.write(keys[0]), 'committed');
    assert.notEqual(await probe.write(foreign), 'committed');
  }),
];
