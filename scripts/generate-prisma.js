import { execFileSync } from 'node:child_process';

/** Generates a Prisma client for the tests, the example or the benchmark, without the network. */
export function generatePrisma(schema) {
  // Prisma would download its migration engine, which `generate` never runs, unless it is told of a file.
  const env = { ...process.env, CHECKPOINT_DISABLE: '1', PRISMA_SCHEMA_ENGINE_BINARY: process.execPath };
  const command = ['node_modules/prisma/build/index.js', 'generate', '--no-hints', '--schema', schema];
  execFileSync(process.execPath, command, { env, stdio: 'pipe' });
}
