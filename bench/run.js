// npm run bench -- [http] [calls] [dirty] [deletes] [orms] [parse] [jobs] [backlog] [scale] [memory] [loader] [snapshot] [--rounds N] [--seconds N] [--sizes 1,100] [--workloads json,upsert] [--shrink N] [--snapshot-sizes 100000,1000000] [--brief]
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import pg from 'pg';
import { postgresStore } from '../dist/postgres.js';
import { findProgram, startPostgres } from '../test/support/cluster.js';
import { benchBacklog } from './backlog.js';
import { benchCalls } from './calls.js';
import { benchDeletes } from './deletes.js';
import { benchDirty } from './dirty.js';
import { benchHttp } from './http.js';
import { benchJobs } from './jobs.js';
import { benchLoader } from './loader.js';
import { benchMemory } from './memory.js';
import { benchOrms } from './orms.js';
import { benchParse } from './parse.js';
import { benchScale } from './scale.js';
import { benchSnapshot } from './snapshot.js';
import { workloads } from './workloads.js';

const parts = {
  http: benchHttp,
  calls: benchCalls,
  dirty: benchDirty,
  deletes: benchDeletes,
  orms: benchOrms,
  parse: benchParse,
  jobs: benchJobs,
  backlog: benchBacklog,
  memory: benchMemory,
  scale: benchScale,
  loader: benchLoader,
  snapshot: benchSnapshot,
};
const text = (value) => ({ type: 'string', default: value });
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: text('5'),
    seconds: text('3'),
    sizes: text('1,100,1000'),
    workloads: text(Object.keys(workloads).join()),
    // The parts jobs, backlog and scale divide their numbers of jobs and keys by this.
    shrink: text('1'),
    'snapshot-sizes': { type: 'string' },
    brief: { type: 'boolean' },
  },
});
const chosen = positionals.length > 0 ? positionals : Object.keys(parts);
if (!chosen.every((name) => name in parts)) throw new Error(`The parts are ${Object.keys(parts).join(', ')}.`);
if (!['initdb', 'redis-server', 'wrk'].every(findProgram))
  throw new Error('First: apt-get install postgresql redis-server wrk');

const settings = { fsync: 'on', synchronous_commit: 'on', shared_buffers: '2GB', max_wal_size: '8GB' };
const server = await startPostgres({ settings });
const pool = new pg.Pool({ connectionString: server.url, max: 1 });
process.once('SIGINT', () => server.remove().then(() => process.exit(130)));
try {
  await postgresStore(pool).migrate();
  await pool.query('CREATE TABLE orders (data jsonb NOT NULL)');
  const [{ server_version }] = (await pool.query('SHOW server_version')).rows;
  console.log(
    `${cpus().length} × ${cpus()[0].model} (${process.arch}), Node.js ${process.version}, PostgreSQL ${server_version}`,
  );

  const sizes = values.sizes.split(',').map(Number);
  const setting = {
    pool,
    databaseUrl: server.url,
    rounds: Number(values.rounds),
    seconds: Number(values.seconds),
    sizes,
    workloads: values.workloads.split(','),
    shrink: Number(values.shrink),
    snapshotSizes: values['snapshot-sizes']?.split(',').map(Number),
    isBrief: values.brief,
  };
  for (const name of chosen) await parts[name](setting);
} finally {
  await pool.end();
  await server.remove();
}
