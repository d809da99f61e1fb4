// A busy server starts batches and sends answers together, and a quiet one does each at once.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { createEtlApi, memoryStore } from 'etl-contract';
import { expect, onTestFinished, test, vi } from 'vitest';
import { gate, newKey } from '../support/serve.js';

/**
 * Gives `post`, whose batch is held in the target until `end` is called. `answer` resolves to the status, and
 * `started` resolves when the target is called.
 */
function start() {
  const gates = new Map();
  function target(_, { principal }) {
    const { started, held } = gates.get(principal);
    started.open('started');
    return held.opened;
  }
  const api = createEtlApi({ name: 'gathered', store: memoryStore(), target });
  const path = '/api/etl/process';

  return function post(principal, note = '') {
    const [started, held, headers] = [gate(), gate(), { 'idempotency-key': newKey() }];
    gates.set(principal, { started, held });
    function readBody(sink) {
      sink.data(Buffer.from(JSON.stringify([{ id: 'a', note }])));
      sink.end();
      return () => {};
    }
    const request = { path, query: '', header: (name) => headers[name], principal: () => principal, readBody };
    const answer = api.handle(api.match('POST', path), request).then(({ status }) => status);
    onTestFinished(async () => {
      held.open();
      await answer;
    });
    return { end: held.open, answer, started: started.opened };
  };
}

function startTwo() {
  const post = start();
  return [post('a'), post('b')];
}

function stopClock() {
  const clock = { now: performance.now() };
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => clock.now);
  onTestFinished(() => spy.mockRestore());
  return clock;
}

const withinThisTurn = (answer) => Promise.race([answer, nextTurn('not yet')]);

test('the only request that is running is answered at once', async () => {
  const only = start()('a');
  only.end();
  expect(await withinThisTurn(only.answer)).toBe(200);
});

test.each([
  ['waits beside a small one', '', 'not yet'],
  ['does not wait beside a large one', 'x'.repeat(100_000), 'started'],
])('a new batch %s', async (_, note, expected) => {
  const post = start();
  expect(await withinThisTurn(post('a', note).started)).toBe('started');
  const { started } = post('b');
  expect([await withinThisTurn(started), await started]).toEqual([expected, 'started']);
});

test('an answer does not wait while a large batch is running', async () => {
  const post = start();
  const [small] = [post('a'), post('b', 'x'.repeat(100_000))];
  await nextTurn();
  small.end();
  expect(await withinThisTurn(small.answer)).toBe(200);
});

test('an answer waits for only one turn of the event loop, if that is slow', async () => {
  const [first, second] = startTwo();
  await second.started;
  const clock = stopClock();
  first.end();
  expect(await withinThisTurn(first.answer)).toBe('not yet');
  clock.now += 20;
  expect(await withinThisTurn(first.answer)).toBe(200);
});

test('batches that end one turn of the event loop apart are answered together, while another is still running', async () => {
  const post = start();
  const [first, second, third] = [post('a'), post('b'), post('c')];
  await third.started;
  stopClock();
  first.end();
  expect(await withinThisTurn(first.answer)).toBe('not yet');
  second.end();
  expect([await first.answer, await withinThisTurn(second.answer)]).toEqual([200, 200]);
});

test('an answer does not wait for the fake timers of a host’s test', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const [first] = startTwo();
  first.end();
  expect(await first.answer).toBe(200);
});
