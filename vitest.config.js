import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { entries } from './scripts/entries.js';

// Tests import the public subpaths. In this process those lead to the source; child processes run the build.
const alias = Object.entries(entries).map(([name, file]) => ({
  find: new RegExp(name === 'index' ? '^etl-contract$' : `^etl-contract/${name}$`),
  replacement: fileURLToPath(new URL(file, import.meta.url)),
}));

export default defineConfig({
  resolve: { alias },
  test: {
    include: ['test/**/*.test.js'],
    globalSetup: 'test/support/global-setup.js',
    // Many tests wait, so one worker more than cores keeps the cores busy. Each needs its own PostgreSQL server.
    maxWorkers: process.env.TEST_DATABASE_URL ? 1 : Math.min(availableParallelism() + 1, 6),
    testTimeout: 60_000,
    hookTimeout: 120_000,
    expect: { requireAssertions: true, poll: { timeout: 20_000, interval: 20 } },
  },
});
