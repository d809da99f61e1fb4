import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { hasPostgres, useDatabase } from '../support/database.js';

describe.runIf(hasPostgres)('on PostgreSQL', () => {
  const db = useDatabase();

  test.each(['tableTarget', 'hand-written', 'hand-written, with json'])(
    'a body of 100 kB does not wait for a full garbage collection (%s)',
    async (kind) => {
      const table = await db.createTable('id text, pad text');
      const args = ['--expose-gc', '--no-opt', 'test/support/retained-bodies.js', db.url, table, kind];
      const { stdout } = await promisify(execFile)(process.execPath, args);
      expect(Number.parseInt(stdout, 10)).toBeLessThan(5_000);
    },
  );

  test('batches that make few objects do not bring on full garbage collections', async () => {
    const table = await db.createTable('id text, pad text');
    const flags = ['--min-semi-space-size=16', '--max-semi-space-size=16'];
    const args = [...flags, 'test/support/full-collections.js', db.url, table];
    const { stdout } = await promisify(execFile)(process.execPath, args);
    expect(Number.parseInt(stdout, 10)).toBeLessThanOrEqual(3);
  });
});
