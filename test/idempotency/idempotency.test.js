import { runOnce } from 'etl-contract';
import { digestPayload, formatIdempotencyKey, parseIdempotencyKey } from 'etl-contract/idempotency';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { serve } from '../support/serve.js';

const seeded = { seed: 20_260_102, numRuns: 400 };
const key = fc.stringMatching(/^[A-Za-z0-9._:-]{16,128}$/);
const invalid = expect.objectContaining({ errorCode: 'etl_invalid_idempotency_key' });
const db = useDatabase();

test('a key is the same bare, quoted and with parameters', () => {
  fc.assert(
    fc.property(key, (text) => {
      for (const header of [text, formatIdempotencyKey(text), ` "${text}";a=1;b `, [text]]) {
        expect(parseIdempotencyKey(header)).toBe(text);
      }
    }),
    seeded,
  );
});

test('one foreign character spoils a key in either form', () => {
  const foreign = fc.string({ unit: 'binary', minLength: 1, maxLength: 1 }).filter((c) => !/[\w.:-]/.test(c));
  fc.assert(
    fc.property(key, fc.oneof(foreign, fc.constantFrom(...' ,;"\\\n')), (text, character) => {
      const spoilt = text.slice(0, 8) + character + text.slice(8);
      for (const header of [spoilt, `"${spoilt}"`]) expect(() => parseIdempotencyKey(header)).toThrow(invalid);
      expect(() => formatIdempotencyKey(spoilt)).toThrow(invalid);
    }),
    seeded,
  );
});

test('refuses a wrong length, a missing header and two lines', () => {
  const good = 'k'.repeat(16);
  for (const header of [
    'k'.repeat(15),
    'k'.repeat(129),
    '',
    undefined,
    [good, good],
    `"${good}", "${good}"`,
    `${good};a`,
    `${good}\n`,
  ]) {
    expect(() => parseIdempotencyKey(header)).toThrow(invalid);
  }
});

test('the digest is SHA-256 of the exact text without its byte order mark', () => {
  const digest = '4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945';
  expect(['[]', '\uFEFF[]', Buffer.from('\uFEFF[]')].map(digestPayload)).toEqual([digest, digest, digest]);
  expect(digestPayload('[ ]')).not.toBe(digest);
});

// These values are the stored format: a release that changes them no longer finds its users' keys and jobs.
test('stores hashes that never change, and no raw key', async () => {
  const { post } = await serve({ name: 'orders', store: db.store, target() {} });
  for (const path of ['/process', '/jobs']) await post(path, '[]', { key: '0123456789abcdef' });
  expect(await db.query(`SELECT encode(hash, 'hex') AS hash FROM etl_contract.keys ORDER BY names_job`)).toEqual([
    { hash: 'cd97725315808bd54db1bcd4b83826c123abb431d34271338a6c713a80f19a96' },
    { hash: 'b655efb5e742da547b856305fdc68c04042ed3e211d8fe14626cf341ef33fc0a' },
  ]);
  expect(await db.query(`SELECT encode(owner, 'hex') AS owner FROM etl_contract.jobs`)).toEqual([
    { owner: '69bd0abada3aec6590973da371fe17a3bca38e37fec700ccb551d7059394c123' },
  ]);
  expect(await db.count(`etl_contract.keys WHERE keys::text ~ '0123456789abcdef|tenant-a'`)).toBe(0);
});

test('stores a hash for runOnce that never changes', async () => {
  await runOnce(db.store, { scope: 'payments', principal: 'tenant-a', key: 'k', input: '' }, () => {});
  expect(
    await db.query(`SELECT api, encode(hash, 'hex') AS hash FROM etl_contract.keys WHERE api <> 'orders'`),
  ).toEqual([{ api: 'once\tpayments', hash: 'c7dbebdef2c7b471e7e439e4f72faeec8c8e4d86dfec1329760c70bfad501a33' }]);
});
