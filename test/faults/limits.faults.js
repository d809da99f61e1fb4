import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { brotliCompressSync, constants, gzipSync } from 'node:zlib';
import { expect, inject, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { startReplica } from './support/replica.js';

const db = useDatabase('postgres');
const run = async (...args) => (await promisify(execFile)(process.execPath, args)).stdout;

test('each limit is refused quickly under a heap of 64 MB', async () => {
  const replica = await startReplica({
    databaseUrl: db.url,
    table: await db.createTable(),
    nodeFlags: ['--max-old-space-size=64'],
  });
  const zeros = Buffer.alloc(500_000_000);
  const cases = [
    ['etl_payload_too_large', zeros.subarray(0, 50_000_000)],
    ['etl_payload_too_large', zeros.subarray(0, 50_000_000), { 'transfer-encoding': 'chunked' }],
    ['etl_payload_too_large', gzipSync(zeros), { 'content-encoding': 'gzip' }],
    [
      'etl_payload_too_large',
      brotliCompressSync(zeros, { params: { [constants.BROTLI_PARAM_QUALITY]: 2 } }),
      { 'content-encoding': 'br' },
    ],
    ['etl_batch_too_large', `[${'{},'.repeat(349_000)}{}]`],
    ['etl_invalid_json', '['.repeat(1_048_576)],
    ['etl_invalid_json', `[{${'"a":1,'.repeat(170_000)}"a":1}]`],
    ['etl_invalid_json', `[{"${'k'.repeat(500_000)}"${' 1e999'.repeat(80_000)}}]`],
    ['etl_invalid_record', `[{"id":"a","v":${'9'.repeat(1_000_000)}}]`],
    ['etl_invalid_record', `[{"id":"a","${'k'.repeat(500_000)}":[${'1e9999,'.repeat(70_000)}1]}]`],
    ['etl_invalid_record', `[{"id":"a${' '.repeat(1_000_000)}"}]`],
  ];
  for (const [index, [code, body, headers]] of cases.entries()) {
    const { errorCode, ms } = await replica.send('POST', '/process', body, headers);
    expect([index, errorCode, ms < 1000]).toEqual([index, code, true]);
  }
  expect(await replica.peakBytes()).toBeLessThan(200_000_000);
});

test('under the highest limits, a count or depth is refused before any value is built', async () => {
  const options = { maxPayloadBytes: 67_108_864, maxBatchRecords: 100_000 };
  const replica = await startReplica({
    databaseUrl: db.url,
    table: await db.createTable(),
    options,
    nodeFlags: ['--max-old-space-size=128'],
  });
  for (const [code, body] of [
    ['etl_batch_too_large', `[${'{},'.repeat(22_000_000)}{}]`],
    ['etl_invalid_json', '['.repeat(67_000_000)],
  ]) {
    const { errorCode, ms } = await replica.post('/process', body);
    expect([errorCode, ms < 3000]).toEqual([code, true]);
  }
});

test.each([
  'records',
  'records of all different shapes',
  'one object of 100,000 members',
  'numbers of 1,000 digits',
  'numbers of 20 digits',
  'escaped surrogate pairs',
])('time and memory grow linearly for %s', async (shape) => {
  const largest = inject('isShort') ? 0.25 : 1;
  const measure = async (share) => JSON.parse(await run('test/faults/support/growth-program.js', shape, String(share)));
  const [small, large] = [await measure(largest / 8), await measure(largest)];
  console.log({ small, large });
  expect([small.status, large.status]).toEqual([200, 200]);
  // Eight times the size: linear growth is 8, and quadratic growth would be 64.
  expect(large.cpuMs).toBeLessThan(20 * small.cpuMs);
  expect(large.megabytes).toBeLessThan(16 * Math.max(small.megabytes, 8));
});

test('a short run of the fuzzer finds nothing', async () => {
  expect(await run('scripts/fuzz.js', '--seconds', '5', '--seed', String(inject('seed')))).toContain('No finding');
});
