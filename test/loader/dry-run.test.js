import { readFileSync } from 'node:fs';
import { receipt } from 'etl-contract';
import { expect, test } from 'vitest';
import { jsonLines, numbered, save, startLoading } from './loading.js';

const schema = { type: 'object', properties: { qty: { type: 'integer' } } };
const withBad = (...indexes) =>
  numbered(10).map((record, at) => (indexes.includes(at) ? { ...record, qty: 'x' } : record));

test('--dry-run needs no label, tells what would happen, and leaves every label free', async () => {
  function target(records, { tx }) {
    tx.insert(records);
    return receipt({ inserted: records.length - 2, updated: 1, unchanged: 0, deleted: 1 });
  }
  const { run, load, rows, requests } = await startLoading({ dryRun: true, extendedProblems: true, schema, target });
  const file = save(`${jsonLines(withBad(1))}{"id":}\n{"id":"last"}\n`);
  const { code, stdout, stderr } = await run([file, '--dry-run', '--batch-size', 6], { label: [] });
  expect(stdout).toMatch(
    /^Dry run of 12 records: 6 inserted, 2 updated, 0 unchanged, 2 deleted, 2 rejected\.\nNothing was stored.*table as it stands/,
  );
  expect(stderr.match(/^rejected: .*?(line \d+)/gm)).toEqual([
    expect.stringMatching(/ 2$/),
    expect.stringMatching(/ 11$/),
  ]);
  expect([code, rows, requests.filter(({ key }) => key)]).toEqual([3, [], []]);

  expect((await load(numbered(3), '--dry-run')).code).toBe(0);
  expect((await load(numbered(3))).stdout).toBe(
    '3 records: 1 inserted, 1 updated, 0 unchanged, 1 deleted, 0 already stored.\n',
  );
});

test('--dry-run goes on with smaller batches after a 413, and writes the rejects', async () => {
  const { load, rows } = await startLoading({ dryRun: true, schema, maxBatchRecords: 3 });
  const rejects = save('');
  const { stdout } = await load(withBad(7), '--dry-run', '--rejects', rejects);
  expect([stdout.split('\n')[0], rows]).toEqual(['Dry run of 10 records: 9 accepted, 1 rejected.', []]);
  expect(readFileSync(rejects, 'utf8')).toBe('{"id":"r7","qty":"x"}\n');
});

test('--dry-run stops at a server without the route', async () => {
  const { load, rows, requests } = await startLoading();
  const { code, stderr, stdout } = await load(numbered(3), '--dry-run');
  expect(stdout).toBe('No record was judged, and nothing was stored.\n');
  expect([code, rows, requests.length, stderr]).toEqual([1, [], 1, expect.stringContaining('needs the option dryRun')]);
});

test('--max-rejects stops after the batch that passes it, and a higher one resumes', async () => {
  const { load, rows } = await startLoading({ dryRun: true, schema });
  const args = [withBad(0, 2, 3), '--batch-size', 2, '--rejects', save('')];
  expect((await load(...args, '--dry-run', '--max-rejects', 0)).stdout).toContain('1 rejected, 8 left');
  const { code, stdout, stderr } = await load(...args, '--max-rejects', 1);
  expect([code, rows.length, stderr]).toEqual([1, 1, expect.stringContaining('--max-rejects 1 allows')]);
  expect(stdout).toContain('3 rejected, 6 left. To resume, raise --max-rejects.');
  expect([(await load(...args, '--max-rejects', 3)).code, rows.length]).toEqual([3, 7]);
});
