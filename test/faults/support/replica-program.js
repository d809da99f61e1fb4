// A server, a worker or both, as a user would write it. Its one argument is its configuration in JSON.
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { createEtlApi, startWorker, TransientError } from 'etl-contract';
import { nodeHandler } from 'etl-contract/node';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import pg from 'pg';

const { databaseUrl, table, port, worker, isHandWritten, splitsCommit, poolSize, busyWith, options } = JSON.parse(
  process.argv[2],
);

/** Writes the batch in two statements, and between them does what its first record says. */
async function handWritten(records, { tx, attempt }) {
  const insert = (part) => tx.query(`INSERT INTO ${table} SELECT jsonb_array_elements($1)`, [JSON.stringify(part)]);
  const { id, announce, sleepMs, busyMs, exit, fails, isBusyOnce } = records[0] ?? {};
  await insert(records.slice(0, 1));
  if (announce) process.send({ started: id });
  if (fails) await tx.query('SELECT 1/0').catch(() => {});
  if (isBusyOnce && attempt === 1) throw new TransientError('busy');
  if (sleepMs) await sleep(sleepMs);
  if (busyMs) await tx.query('SELECT pg_sleep($1)', [busyMs / 1000]);
  if (exit) process.kill(process.pid, 'SIGKILL');
  await insert(records.slice(1));
}

const store = postgresStore(new pg.Pool({ connectionString: databaseUrl, max: poolSize, application_name: table }));

/** The fault that this library exists to prevent, so that the tests can show that they would catch it. */
async function writeApart(key, work, deadline) {
  const outcome = await store.once(key, async () => {}, deadline);
  if (outcome.mark === key.mark) await store.transact(work, deadline);
  return outcome;
}

const api = createEtlApi({
  name: table,
  store: splitsCommit ? { ...store, once: writeApart } : store,
  target: isHandWritten ? handWritten : tableTarget({ table, jsonColumn: 'data' }),
  ...options,
});

process.on('message', () => process.send({ peakBytes: process.resourceUsage().maxRSS * 1024 }));
process.on('disconnect', () => process.exit());
if (worker) startWorker(api, worker);
if (busyWith) {
  const other = createEtlApi({ name: busyWith, store, target: handWritten });
  await other.submitJob([{ id: busyWith, announce: true, sleepMs: 60_000 }], { principal: 'other', key: 'long' });
  startWorker(other);
}
if (port)
  createServer(nodeHandler(api, { principal: ({ headers }) => headers['x-tenant'] ?? 'secret-tenant' })).listen(
    port,
    '127.0.0.1',
    () => process.send({ ready: true }),
  );
else process.send({ ready: true });
