// A program for `node --min-semi-space-size=16 --max-semi-space-size=16`, which is how a busy server's heap ends up. It
// stores 300 batches of 1 MB, each from a new buffer, and prints how many full garbage collections have run meanwhile.
import { randomUUID } from 'node:crypto';
import { GCProfiler } from 'node:v8';
import { createEtlApi } from 'etl-contract';
import { postgresStore, tableTarget } from 'etl-contract/postgres';
import pg from 'pg';

const [url, table] = process.argv.slice(2);
const body = Buffer.from(JSON.stringify([...'abcdefghij'].map((id) => ({ id, pad: 'x'.repeat(100_000) }))));
const store = postgresStore(new pg.Pool({ connectionString: url }));
const api = createEtlApi({ name: table, store, target: tableTarget({ table, columns: ['id', 'pad'] }) });

const profiler = new GCProfiler();
profiler.start();
for (let count = 0; count < 300; count++)
  await api.process(Buffer.from(body), { principal: 'tenant-a', key: randomUUID() });
console.log(profiler.stop().statistics.filter(({ gcType }) => gcType === 'MarkSweepCompact').length);
process.exit();
