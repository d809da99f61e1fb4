import { defineConfig } from 'vitest/config';

// These tests run the build, and one file at a time, since each takes the whole machine.
export default defineConfig(({ mode }) => ({
  test: {
    include: ['test/faults/*.faults.js'],
    globalSetup: 'test/support/global-setup.js',
    fileParallelism: false,
    reporters: 'verbose',
    provide: { isShort: mode === 'short', seed: Number(process.env.SEED ?? 1) },
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { requireAssertions: true, poll: { timeout: 30_000, interval: 50 } },
  },
}));
