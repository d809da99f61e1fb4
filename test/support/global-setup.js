import { statSync } from 'node:fs';
import { generatePrisma } from '../../scripts/generate-prisma.js';
import { findProgram, startPostgres } from './cluster.js';

const PRISMA_SCHEMA = 'examples/prisma/schema.prisma';
const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function skip(what, remedy) {
  if (process.env.CI) throw new Error(`CI may not skip ${what}. ${remedy}`);
  console.warn(`\nSKIPPED: ${what}. ${remedy}\n`);
}

export default async function setUp(project) {
  if (changedAt('node_modules/.prisma/client/index.js') < changedAt(PRISMA_SCHEMA)) generatePrisma(PRISMA_SCHEMA);

  const given = process.env.TEST_DATABASE_URL;
  const server = !given && findProgram('initdb') ? await startPostgres({ settings: { fsync: 'off' } }) : undefined;
  const url = given || server?.url;
  project.provide('databaseUrl', url ?? null);

  if (!url) {
    skip(
      'every test that needs a PostgreSQL server (several connections, locks, crashes); the rest run on PGlite',
      'Install PostgreSQL or set TEST_DATABASE_URL.',
    );
  } else if (!findProgram('pgbouncer')) {
    skip('the store suite behind PgBouncer', 'Install PgBouncer.');
  }
  return () => server?.remove();
}
