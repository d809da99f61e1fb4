// What a key is stored with must never change, whatever characters its parts have.
import { createHash } from 'node:crypto';
import { createEtlApi, memoryStore } from 'etl-contract';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { times } from '../support/serve.js';

const character = fc.constantFrom(...'a !"#[\\]~/\n\u001f\u007fé\u2028😀');
const text = fc.string({ unit: character, maxLength: 3 }).map((end) => `x${end}`);

/** Gives an API, and the keys that it has given to its store. */
function start(options) {
  const [store, keys] = [memoryStore(), []];
  const once = (key, ...rest) => keys.push(key) && store.once(key, ...rest);
  return { keys, api: createEtlApi({ name: 'texts', store: { ...store, once }, target() {}, ...options }) };
}

test('the hash of a key and its note of ids are made from JSON as JSON.stringify prints it', async () => {
  const property = fc.asyncProperty(text, text, text, async (principal, key, member) => {
    const { api, keys } = start({ recordId: member });
    await api.process([{ [member]: 'a' }], { principal, key });
    const parts = JSON.stringify(['key', 'texts', principal, 'process', key]);
    expect(keys).toMatchObject([
      { hash: createHash('sha256').update(parts).digest('hex'), response: `\t${JSON.stringify({ count: 1, member })}` },
    ]);
  });
  await fc.assert(property, { seed: 20_270_104, numRuns: 200 });
});

test('each request has a mark of its own', async () => {
  const { api, keys } = start();
  await Promise.all(times(300, (n) => api.process([], { principal: 'p', key: `k${n}` })));
  const marks = new Set(keys.map(({ mark }) => mark));
  expect([...marks].filter((mark) => /^[0-9a-f]{12}$/.test(mark))).toHaveLength(300);
});
