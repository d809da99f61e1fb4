import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { migrations } from 'etl-contract/postgres';
import { expect, test } from 'vitest';
import { printSchema, SCHEMA_FILE } from '../../../scripts/write-schema.js';

// These are the SHA-256 hashes of the texts that commit 75762cf gave.
const RELEASED = [
  ['etl_contract', 1, 'e8e108447d1e5bab5c4a091053b5da3f2968ffbf30722c9b6ebba3dfd54c2afc'],
  ['etl_contract', 2, '1fa2e0b277a8d0a70b61ccab94dee892b60e0c4c75a13433928082781ce1474f'],
  [`It's a "Schema\\ @schema@`, 1, 'da5332e4e92e2928e447714ec5c6f911fe7cd9fe5596d46444b245cf9f53eb15'],
  [`It's a "Schema\\ @schema@`, 2, '564c9fefbe76f3266ff4ccc2b6b80daa2e3c575cd0dc5ccfd07c92b472c7a873'],
];

test.each(RELEASED)(
  'for the schema %s, migration %i is the same to the byte as when it was released',
  (schema, version, hash) => {
    const { sql } = migrations({ schema })[version - 1];
    expect(createHash('sha256').update(sql).digest('hex')).toBe(hash);
  },
);

test('schema.sql shows what the migrations make', async () => {
  const remedy = 'run `npm run build && node scripts/write-schema.js`';
  expect(readFileSync(SCHEMA_FILE, 'utf8'), remedy).toBe(await printSchema());
});
