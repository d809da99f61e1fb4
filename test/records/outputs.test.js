// What a target gets of the records that a schema or a transform has made.
import { drizzle } from 'drizzle-orm/node-postgres';
import { bigint, pgTable, timestamp } from 'drizzle-orm/pg-core';
import { EtlProblem, ExactNumber, receipt, runJob, TransientError } from 'etl-contract';
import { stringify } from 'etl-contract/json';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { storeKinds, useStores } from '../support/any-store.js';
import { hasPostgres, useDatabase } from '../support/database.js';
import { newKey, serve, times } from '../support/serve.js';

const callOptions = () => ({ principal: 'a', key: newKey(), onInvalid: 'skip' });
const refuseFirst = () => new EtlProblem('etl_invalid_record', { errors: [{ pointer: '/0', rule: 'own' }] });

describe.each(storeKinds)('on %s', (kind) => {
  const newStore = useStores(kind);
  const typed = (index) => ({
    at: new Date(index),
    list: [7n, { deep: [new Date(5), 2n ** 70n] }],
    double: 2 ** 60,
    exact: ['1533947986218845197', '1.10', '1e3', '-0'].map((literal) => new ExactNumber(literal)),
    text: '1970-01-01T00:00:00.000Z',
  });

  test.each(['request', 'job'])('a %s keeps each type, whatever earlier calls did to their records', async (way) => {
    const seen = [];
    function target(records, { json }) {
      seen.push([
        records.map((record) => ({ ...record, at: new Date(record.at), list: structuredClone(record.list) })),
        json,
      ]);
      expect(records[0].at).toBeInstanceOf(Date);
      for (const record of records) {
        record.at.setTime(99);
        record.list[1].deep.pop();
        record.text = 'changed';
      }
      if (seen.length === 2) throw new TransientError('Busy');
      if (records.length > 1) throw refuseFirst();
      return receipt({});
    }
    const { store } = await newStore();
    const { api, startWorker, waitFor } = await serve({
      store,
      target,
      transform: (_, { index }) => typed(index),
      principal: () => 'a',
    });
    const batch = [{}, { id: 'b' }, { id: 'c' }, { id: 'd' }];
    if (way === 'request') await api.process(batch, callOptions());
    else {
      const { jobRecordId } = await api.submitJob(batch, callOptions());
      startWorker({ retryDelayMs: 1, pollIntervalMs: 10 });
      await waitFor(jobRecordId, 'SUCCEEDED');
      expect((await api.getJob(jobRecordId)).rejected.map(({ index }) => index)).toEqual([0, 1, 2]);
    }
    expect(seen.at(-1)[0]).toHaveLength(1);
    for (const [records, json] of seen) {
      const expected = [1, 2, 3].slice(-records.length).map(typed);
      expect([records, json]).toStrictEqual([expected, stringify(expected)]);
    }
  });
});

describe.runIf(hasPostgres)('with Drizzle', () => {
  const db = useDatabase('postgres');

  test("Zod's output fits a timestamp and a bigint column as it is", async () => {
    const name = await db.createTable('at timestamptz, n bigint');
    const table = pgTable(name, { at: timestamp({ withTimezone: true }), n: bigint({ mode: 'bigint' }) });
    const schema = z.object({ at: z.iso.datetime().pipe(z.coerce.date()), n: z.coerce.bigint() });
    const target = async (records, { tx }) => await drizzle(tx).insert(table).values(records);
    const { api } = await serve({ store: db.store, schema, target, recordId: false });
    const batch = '[{"at":"2026-05-01T10:00:00Z","n":1533947986218845197}]';
    await api.process(batch, callOptions());
    await runJob(api, (await api.submitJob(batch, callOptions())).jobRecordId);
    const row = { at: new Date('2026-05-01T10:00:00Z'), n: '1533947986218845197' };
    expect(await db.query(`SELECT * FROM ${name}`)).toEqual([row, row]);
  });
});

test('a transform may reuse what it returns', async () => {
  const reused = { totals: { n: 0 }, at: new Date(0) };
  function transform() {
    reused.at.setTime(++reused.totals.n);
    return reused;
  }
  const { process, rows } = await serve({ transform, recordId: false });
  await process([{}, {}]);
  expect(rows).toEqual(times(2, (at) => ({ totals: { n: at + 1 }, at: new Date(at + 1) })));
});

test('an output is judged and stored as its JSON text would be, and a job gets what a request gets', async () => {
  const nest = (depth) => (depth === 0 ? 1 : [nest(depth - 1)]);
  class Point {
    x = 1;
  }
  const good = [
    null,
    true,
    'é',
    0,
    -0,
    1.5,
    1e21,
    1e-7,
    2 ** 60,
    5n,
    undefined,
    () => {},
    new Date(1),
    new Point(),
    nest(124),
  ];
  const odd = [new String('s'), { toJSON: () => 'own' }, new ExactNumber('1.5'), Object.create(null), nest(126)];
  const bad = ['\0', '\ud800', Number.NaN, new Date('x'), new Map(), 10n ** 1000n, new ExactNumber('1e1001')];
  const name = fc.constantFrom(...'a a b b c c A ß ss constructor prototype'.split(' '), '\0');
  const { record } = fc.letrec((tie) => ({
    record: fc.dictionary(name, tie('value'), { maxKeys: 3, noNullPrototype: true }),
    value: fc.oneof(
      { maxDepth: 2 },
      { arbitrary: fc.constantFrom(...good, ...good, ...odd, ...bad, JSON.parse('{"__proto__":1}')), weight: 4 },
      tie('record'),
      fc.array(tie('value'), { maxLength: 2 }),
    ),
  }));

  let outputs;
  let got;
  const target = (records, { json }) => {
    got = { records, json };
  };
  const made = (await serve({ target, recordId: false, transform: (_, { index }) => outputs[index] })).api;
  const sent = (await serve({ target, recordId: false })).api;
  const printOrNull = (output) => {
    try {
      return stringify([output]).slice(1, -1);
    } catch {
      return null;
    }
  };

  await fc.assert(
    fc.asyncProperty(fc.array(record, { maxLength: 6 }), async (more) => {
      outputs = [{}, ...more];
      const batch = outputs.map(() => ({}));
      const texts = outputs.map(printOrNull);
      // A member that the transform has made is not in the request, so its error points to the record.
      const expected = (await sent.process(`[${texts.map(String)}]`, callOptions())).rejected.map((each) => ({
        ...each,
        pointer: `/${each.index}`,
        ...(!texts[each.index] && { rule: 'not_json', detail: expect.stringContaining('JSON cannot hold') }),
      }));
      const { json } = got;
      expect((await made.process(batch, callOptions())).rejected).toEqual(expected);
      expect([got.json, stringify(got.records)]).toEqual([json, json]);
      const inRequest = got;
      expect(await runJob(made, (await made.submitJob(batch, callOptions())).jobRecordId)).toBe('succeeded');
      expect(got).toEqual(inRequest);
    }),
    { seed: 20_260_101, numRuns: 400 },
  );
});
