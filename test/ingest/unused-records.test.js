// No objects are made for a target whose source shows that it cannot reach its records.
import { runInThisContext } from 'node:vm';
import { createEtlApi, EtlProblem, memoryStore, runJob } from 'etl-contract';
import { expect, onTestFinished, test, vi } from 'vitest';
import { newKey } from '../support/serve.js';

const SENT = [...'abc'].map((id) => ({ id, city: 'Zürich' }));
const TEXT = JSON.stringify(SENT);

const apiWith = (target) => createEtlApi({ name: 'orders', store: memoryStore(), target });

/** Compiles a target from its text, which neither the formatter nor the test runner can then change. */
const compile = (source, see) => runInThisContext(`(see) => ${source}`)(see);

test.each([
  '(_, { json }) => see(json)',
  'async (records, { tx, json }) => { see(json); }',
  'async($,c)=>see(c.json)',
  'function (_records, context) { see(context.json); }',
  'async function write(\n  rows,\n  { json },\n) { see(json); }',
  '({ async write(order, { json }) { const orders = json; see(orders); } }).write',
])('no objects are made, in a request or in a job, for %j', async (source) => {
  const see = vi.fn();
  const api = apiWith(compile(source, see));
  const parse = vi.spyOn(JSON, 'parse');
  onTestFinished(() => parse.mockRestore());

  expect((await api.process(TEXT, { principal: 'a' })).ids).toEqual([...'abc']);
  const { jobRecordId } = await api.submitJob(TEXT, { principal: 'a', key: newKey() });
  expect(await runJob(api, jobRecordId)).toBe('succeeded');
  expect(see.mock.calls).toEqual([[TEXT], [TEXT]]);
  expect(parse.mock.calls.filter(([text]) => text.includes('"city"'))).toEqual([]);
});

test.each([
  '(_, context) => see(_)',
  '($, context) => see([...$])',
  '(records, context) => see({ records }.records)',
  '(records, context, all = records) => see(all)',
  '(records, context) => (() => see(records))()',
  '(größe, context) => see(größe)',
  '(records, context) => see(rec\\u006frds)',
  '(records, context) => see(eval("rec" + "ords"))',
  'function (records, context) { see(arguments[0]); }',
  'function (records, context) { (() => see(arguments[0]))(); }',
  '(...args) => see(args[0])',
  '([first, ...rest], context) => see([first, ...rest])',
  '(records = [], context) => see(records)',
  'records => see(records)',
  'async records => Reflect.apply(see, null, [records])',
  'function /* (unused, */ (records) { see(records); }',
  '({ "(unused,"(records) { see(records); } })["(unused,"]',
  '((unused, records) => see(records)).bind(null, 0)',
  'new Proxy((unused, context) => {}, { apply: (_, self, [records]) => see(records) })',
  'Object.assign((records) => see(records), { toString: () => "(unused, context) => {}" })',
])('the records reach %j', async (source) => {
  // `structuredClone` takes only a real array.
  const see = vi.fn((records) => structuredClone(records));
  await apiWith(compile(source, see)).process(TEXT, { principal: 'a' });
  expect(see.mock.calls).toEqual([[SENT]]);
});

test('the records reach a wrapper for which a tracing library shows the source of the function within', async () => {
  const see = vi.fn();
  const wrapper = (records) => see(records.length, [...records]);
  const patch = vi.spyOn(Function.prototype, 'toString').mockReturnValue('(_, context) => {}');
  const api = apiWith(wrapper);
  patch.mockRestore();
  await api.process(TEXT, { principal: 'a' });
  expect(see.mock.calls).toEqual([[3, SENT]]);
});

test('a target that ignores its records can still refuse one', async () => {
  const written = [];
  const api = apiWith((_, { json }) => {
    const at = JSON.parse(json).findIndex(({ id }) => id !== 'b');
    if (at >= 0) throw new EtlProblem('etl_invalid_record', { errors: [{ pointer: `/${at}/city`, rule: 'own' }] });
    written.push(json);
  });
  const { ids, rejected } = await api.process(TEXT, { principal: 'a', onInvalid: 'skip' });
  expect([ids, rejected.map(({ pointer }) => pointer)]).toEqual([['b'], ['/0/city', '/2/city']]);
  expect(written).toEqual([JSON.stringify([SENT[1]])]);
});
