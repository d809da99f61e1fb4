// A server, a worker or both, as a user would write it. Its one argument is its configuration in JSON.
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { createEtlApi, startWorker, TransientError } from 'etl-contract';
import { nodeHandler } from 'etl-contract/node';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import { prismaStore } from 'etl-contract/prisma';
import pg from 'pg';

const {
  databaseUrl,
  table,
  port,
  worker,
  isHandWritten,
  splitsCommit,
  poolSize,
  usesPrisma,
  busyWith,
  options,
  targetOptions = { jsonColumn: 'data' },
} = JSON.parse(process.argv[2]);

/** Writes the batch in two statements, and between them does what its first record says. */
async function handWritten(records, { tx, attempt }) {
  const query = (text, values = []) => (usesPrisma ? tx.$executeRawUnsafe(text, ...values) : tx.query(text, values));
  const insert = (part) => query(`INSERT INTO ${table} SELECT jsonb_array_elements($1)`, [JSON.stringify(part)]);
  const { id, announce, sleepMs, busyMs, exit, fails, isBusyOnce } = records[0] ?? {};
  await insert(records.slice(0, 1));
  if (announce) process.send({ started: id });
  if (fails) await query('SELECT 1/0').catch(() => {});
  if (isBusyOnce && attempt === 1) throw new TransientError('busy');
  if (sleepMs) await sleep(sleepMs);
  if (busyMs) await query('SELECT pg_sleep($1)', [busyMs / 1000]);
  if (exit) process.kill(process.pid, 'SIGKILL');
  await insert(records.slice(1));
}

async function onPrisma(pool) {
  const [{ PrismaPg }, { PrismaClient }] = await Promise.all([import('@prisma/adapter-pg'), import('@prisma/client')]);
  return prismaStore(new PrismaClient({ adapter: new PrismaPg(pool) }), { pool });
}

const pool = new pg.Pool({ connectionString: databaseUrl, max: poolSize, application_name: table });
const store = usesPrisma ? await onPrisma(pool) : postgresStore(pool);

/** The fault that this library exists to prevent, so that the tests can show that they would catch it. */
async function writeApart(key, work, deadline) {
  const outcome = await store.once(key, async () => {}, deadline);
  if (outcome.mark === key.mark) await store.transact(work, deadline);
  return outcome;
}

const api = createEtlApi({
  name: table,
  store: splitsCommit ? { ...store, once: writeApart } : store,
  target: isHandWritten ? handWritten : tableTarget({ table, ...targetOptions }),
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
