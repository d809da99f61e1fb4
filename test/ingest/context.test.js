// A target's `json` and `signal` are made on demand, but must behave like its context's other members.
import { createEtlApi, memoryStore } from 'etl-contract';
import { expect, test } from 'vitest';

const BODY = '[{"id":"a","n":1.50}]';

async function seenThrough(pass) {
  let seen;
  const target = (_, context) => {
    const { json, signal, principal } = pass(context);
    seen = { json, principal, isAborted: signal.aborted, hasSameSignal: signal === context.signal };
  };
  await createEtlApi({ name: 'context', store: memoryStore(), target }).process(BODY, { principal: 'p' });
  return seen;
}

test.each([
  ['itself', (context) => context],
  ['a copy', (context) => ({ ...context })],
  ['a copy of its descriptors', (context) => Object.defineProperties({}, Object.getOwnPropertyDescriptors(context))],
  ['an heir', (context) => Object.create(context)],
  ['a Proxy', (context) => new Proxy(context, {})],
  ['itself once it is frozen', Object.freeze],
])('the context has json and signal when it is read through %s', async (_, pass) => {
  expect(await seenThrough(pass)).toEqual({ json: BODY, principal: 'p', isAborted: false, hasSameSignal: true });
});
