import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { serve } from '../support/serve.js';

describe('bytes after compressed data', () => {
  const batch = '[{"id":"a"}]';

  test.each([
    ['deflate', deflateSync, deflateSync(batch)],
    ['br', brotliCompressSync, brotliCompressSync(batch)],
    ['deflate', deflateSync, Buffer.from('\n')],
    ['gzip', gzipSync, Buffer.from(batch)],
    ['gzip', gzipSync, Buffer.concat([Buffer.alloc(1), gzipSync(batch)])],
  ])('are refused under %s (%#)', async (coding, compress, more) => {
    const { process, rows } = await serve();
    const body = Buffer.concat([compress(batch), more]);
    expect((await process(body, { headers: { 'content-encoding': coding } })).code).toBe('etl_invalid_json');
    expect(rows).toEqual([]);
  });

  test('but the members of gzip are one text', async () => {
    const { process } = await serve();
    const body = Buffer.concat([gzipSync('[{"id":"a"},'), gzipSync('{"id":"b"}]')]);
    expect((await process(body, { headers: { 'content-encoding': 'gzip' } })).text).toBe('Processed: a\nProcessed: b');
  });
});
