import { statSync } from 'node:fs';
import { generatePrisma } from '../../scripts/generate-prisma.js';
import { findProgram, startPostgres } from './cluster.js';

const PRISMA_SCHEMA = 'examples/prisma/schema.prisma';
const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function skip(what, remedy) {
  if (process.env.CI) throw new Error(`CI may not skip ${what}. ${remedy}`);
  console.warn(`\nSKIPPED: ${what}. ${remedy}\n`);
}

/**
 * Starts a server for each worker. Separate databases would not keep test files apart: an open transaction in one
 * stops the whole server from passing over dead rows, and some tests count the rows that a query reads. Autovacuum is
 * off for the same reason.
 */
function startServers({ config, state }) {
  const length = Math.min(config.maxWorkers, state.getPaths().length) || 1;
  return Promise.all(Array.from({ length }, () => startPostgres({ settings: { fsync: 'off', autovacuum: 'off' } })));
}

export default async function setUp(project) {
  if (changedAt('node_modules/.prisma/client/index.js') < changedAt(PRISMA_SCHEMA)) generatePrisma(PRISMA_SCHEMA);

  const given = process.env.TEST_DATABASE_URL;
  const canStart = !given && findProgram('initdb');
  if (!given && !canStart) {
    skip(
      'every test that needs a PostgreSQL server (several connections, locks, crashes); the rest run on PGlite',
      'Install PostgreSQL or set TEST_DATABASE_URL.',
    );
  } else if (!findProgram('pgbouncer')) {
    skip('the store suite behind PgBouncer', 'Install PgBouncer.');
  }

  const servers = canStart ? await startServers(project.vitest) : [];
  project.provide('serverUrls', given ? [given] : servers.map(({ url }) => url));
  return () => Promise.all(servers.map((server) => server.remove()));
}
