import { setTimeout as sleep } from 'node:timers/promises';
import { createEtlApi } from 'etl-contract';
import { expect, inject, test } from 'vitest';
import { seededRandom } from '../support/random.js';
import { startOwnServer } from './support/own-server.js';
import { asAdvised, batchOf, inParallel, startReplica, tally } from './support/replica.js';

const KINDS = [{}, { isHandWritten: true }, { isHandWritten: true, usesPrisma: true }];

/** Sends batches and jobs through replicas of each kind while processes are killed, and reports what was stored. */
async function runStorm({ batches, kills, databaseStops, splitsCommit }) {
  const random = seededRandom(inject('seed'));
  const database = await startOwnServer();
  const config = { ...database.replicaConfig, revives: true, splitsCommit };
  const servers = await Promise.all(KINDS.map((kind) => startReplica({ ...config, ...kind })));
  const workers = await Promise.all(
    KINDS.map((kind) => startReplica({ ...config, ...kind, serves: false, worker: {} })),
  );
  const victims = splitsCommit ? servers : [...servers, ...workers];

  // Faults and requests wait for each other, so that the faults are spread over the whole run on any machine.
  const batchesPerKill = batches / (kills + 1);
  const answers = new Map();
  let [sent, killed] = [0, 0];
  const sendAll = inParallel(batches, 200, async (n) => {
    while (n >= (killed + 2) * batchesPerKill) await sleep(20);
    const key = `crash-test-key-${n}`.padEnd(24, '.');
    const { status } = await asAdvised(() =>
      servers[random(KINDS.length)].post(n % 3 ? '/process' : '/jobs', batchOf(n), key),
    );
    answers.set(status, (answers.get(status) ?? 0) + 1);
    sent++;
  });
  const chooseVictim = seededRandom(inject('seed') + 1);
  for (; killed < kills; killed++) {
    while (sent < (killed + 0.5) * batchesPerKill) await sleep(5);
    await victims[chooseVictim(victims.length)].kill();
    if (databaseStops && killed % (kills / databaseStops) === 1) await database.crash().then(database.start);
  }
  await sendAll;

  const api = createEtlApi({ name: 'batches', store: database.store, target() {}, retry: { attempts: 20 } });
  const drained = () => expect.poll(api.queueStats, { timeout: 300_000 }).toMatchObject({ pending: 0, running: 0 });
  await drained();
  const requeued = await api.requeueFailedJobs({ overtaken: true });
  await drained();
  const result = { answers: Object.fromEntries(answers), ...(await tally(database.pool, 'batches')) };
  console.log({ batches, kills, databaseStops, requeued, ...result });
  return result;
}

test('every acknowledged batch is stored once while servers, workers and PostgreSQL are killed', async () => {
  const size = inject('isShort')
    ? { batches: 6000, kills: 12, databaseStops: 2 }
    : { batches: 102_000, kills: 200, databaseStops: 10 };
  const { batches } = size;
  expect(await runStorm(size)).toEqual({
    answers: { 200: (batches / 3) * 2, 202: batches / 3 },
    whole: batches,
    broken: 0,
  });
}, 1_800_000);

test('the same test catches a store that commits the key apart from the rows', async () => {
  const { answers, whole } = await runStorm({ batches: 3000, kills: 8, databaseStops: 0, splitsCommit: true });
  expect(whole).toBeLessThan(answers[200] + answers[202]);
}, 600_000);
