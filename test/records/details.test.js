// The detail of an error says what to change, and never quotes a value.
import { type } from 'arktype';
import { EtlProblem, mightyEtlTransform, runJob } from 'etl-contract';
import * as v from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { z as z3 } from 'zod/v3';
import { hasPostgres, uniqueName, useDatabase } from '../support/database.js';
import { seededRandom } from '../support/random.js';
import { newKey, serve, times } from '../support/serve.js';
import { serveTable, trigger } from '../support/tables.js';

const worded = (errors) => errors.map(({ pointer, detail }) => `${pointer.replace(/^\/\d+/, '')} ${detail}`.trim());
const skip = async (server, records, key) => (await server.post('/process?onInvalid=skip', records, { key })).json;
const serveRules = (options) => serve({ extendedProblems: true, recordId: false, ...options });

/** Each case has a schema for the member `v`, a bad value, and the detail for it. */
const cases = {
  'JSON Schema': [
    (member) => ({ type: 'object', properties: { v: member }, required: ['v'] }),
    [{}, undefined, 'is required'],
    [{ type: ['integer', 'null'] }, 'x', 'takes a whole number or null'],
    [{ maxLength: 2 }, 'abc', 'takes at most 2 characters'],
    [{ minItems: 1 }, [], 'takes at least 1 item'],
    [{ exclusiveMinimum: 0.5 }, 0, 'must be greater than 0.5'],
    [{ multipleOf: 5 }, 3, 'must be a multiple of 5'],
    [{ enum: ['a', 1, null] }, 'x', 'takes one of "a", 1 or null'],
    [
      { enum: times(200, (n) => `label-${n}`) },
      'x',
      expect.stringMatching(/^\/v takes one of .{200,300} or 175 more$/),
    ],
    [{ pattern: '^a+$' }, 'x', 'must match the pattern ^a+$'],
    [{ format: 'date' }, 'x', 'must have the format "date", such as 2026-01-15'],
    [{ anyOf: [{ type: 'string', maxLength: 1 }, { type: 'null' }] }, 'ab', 'takes at most 1 character, or takes null'],
    [{ anyOf: [{ required: ['a'] }, { type: 'null' }] }, {}, 'must fit one of the forms that the schema allows'],
    [{ oneOf: [{ type: 'null' }, {}, {}] }, 1, 'must fit exactly one of the forms that the schema allows'],
    [false, 1, 'is not allowed; leave it out'],
  ],
  ...Object.fromEntries(
    Object.entries({ Zod: z, 'Zod 3': z3 }).map(([name, z]) => [
      name,
      [
        (member) => z.object({ v: member }),
        [z.string(), undefined, 'is required'],
        [z.number().int(), 1.5, 'takes a whole number'],
        [z.string().max(2), 'abc', 'takes at most 2 characters'],
        [z.array(z.number()).length(2), [], 'takes exactly 2 items'],
        [z.number().lt(5), 5, 'must be less than 5'],
        [z.coerce.date().min(new Date(0)), '1960-01-01', 'must be no earlier than 1970-01-01T00:00:00.000Z'],
        [z.enum(['a', 'b']), 'x', 'takes one of "a" or "b"'],
        [z.literal('a'), 'x', 'takes only "a"'],
        [z.string().email(), 'x', 'must have the format "email"'],
        [z.any().refine(() => false, { params: { detail: 'must be a known SKU' } }), 1, 'must be a known SKU'],
        [z.any().refine(() => false, 'a message'), 1, 'does not fit the schema'],
        ...(name === 'Zod'
          ? [
              [z.union([z.string(), z.number()]), true, 'takes a string, or takes a number'],
              [z.string().startsWith('a'), 'x', 'must start with "a"'],
              [z.string().regex(/^a/i), 'x', 'must match the pattern /^a/i'],
            ]
          : []),
      ],
    ]),
  ),
  Valibot: [
    (member) => v.object({ v: member }),
    [v.string(), undefined, 'is required'],
    [v.strictObject({}), 1, 'takes an object'],
    [v.pipe(v.number(), v.integer()), 1.5, 'takes a whole number'],
    [v.pipe(v.string(), v.maxLength(2)), 'abc', 'takes at most 2 characters'],
    [v.pipe(v.array(v.number()), v.length(2)), [], 'takes exactly 2 items'],
    [v.pipe(v.number(), v.minValue(5)), 1, 'must be at least 5'],
    [v.picklist(['a', 'b']), 'x', 'takes "a" or "b"'],
    [v.variant('kind', [v.object({ kind: v.literal('a') })]), 'x', 'takes an object'],
    [v.pipe(v.string(), v.email()), 'x', 'must have the format "email"'],
    [v.union([v.string(), v.number()]), true, 'takes a string, or takes a number'],
    [v.custom(() => false), 1, 'does not fit the schema'],
  ],
  ArkType: [
    (member) => type({ v: member }),
    ['string', undefined, 'is required'],
    ['string', 1, 'must be a string'],
    ['string <= 2', 'abc', 'takes at most 2 characters'],
    ['number > 5', 1, 'must be more than 5'],
    ["'a' | 'b'", 'x', 'must be "a" or "b"'],
    ['string.email | string.uuid.v4', 'x', 'must be a UUIDv4, or must be an email address'],
    [type('string').narrow((text, context) => context.mustBe(`other than ${text}`)), 'x', 'does not fit the schema'],
  ],
};

test.each(Object.entries(cases))('%s has its constraints put into words', async (_, [schemaOf, ...members]) => {
  const found = [];
  for (const [member, value] of members) {
    const { process } = await serveRules({ schema: schemaOf(member) });
    found.push(worded((await process([{ v: value }])).json.errors)[0]);
  }
  expect(found).toEqual(members.map(([, , detail]) => (typeof detail === 'string' ? `/v ${detail}` : detail)));
});

test.each([[{ additionalProperties: false }], [z.strictObject({})], [v.strictObject({})], [type({ '+': 'reject' })]])(
  'an unknown member is pointed to (%#)',
  async (schema) => {
    const server = await serveRules({ schema });
    expect(worded((await skip(server, [{ x: 1 }])).rejected)).toEqual(['/x is not allowed; leave it out']);
  },
);

test('broken JSON and the rules of the contract have details', async () => {
  const { process } = await serve({ extendedProblems: true });
  const bodies = ['[x', '{}', '[{"a":1,"a":1}]', '[1]', '[{"id":"a","n":"\\u0000"}]'];
  const answers = await Promise.all(bodies.map((body) => process(body)));
  expect(answers.flatMap(({ json }) => worded(json.errors))).toEqual([
    'is not valid JSON',
    'must be a JSON array of records, even for a single record',
    '/a is in its object twice',
    'must be a JSON object',
    '/n must not hold the character U+0000',
  ]);
});

test("the host's own refusal keeps its detail, or gets a general one", async () => {
  const refuse = (pointer, detail) => {
    throw new EtlProblem('etl_invalid_record', { errors: [{ pointer, rule: 'own', detail }] });
  };
  const server = await serveRules({
    transform: (record) => (record.early ? refuse('/early', record.detail) : record),
    target: (records) => refuse('/0/late', records[0].detail),
  });
  const records = [{ early: 1, detail: 'A' }, { early: 1 }, { late: 1, detail: 'B\n' }, { late: 1, detail: 7 }];
  const key = newKey();
  const { rejected } = await skip(server, records, key);
  const general = 'breaks a rule of this API';
  expect(rejected.map(({ detail }) => detail)).toEqual(['A', general, 'B\n', general]);
  expect((await skip(server, records, key)).rejected).toEqual(rejected);
});

test('a key stores each detail once', async () => {
  const member = (name) => ({ enum: times(20, (n) => `${name}-label-${n}`) });
  const server = await serveRules({ schema: { properties: { a: member('a'), b: member('b') } } });
  const { store } = server.api.settings;
  const once = store.once.bind(store);
  let stored;
  store.once = async (...args) => (stored = await once(...args));
  const records = times(1000, (n) => (n % 2 ? { a: 1 } : { b: 1 }));
  const { rejected } = await skip(server, records, newKey());
  expect(rejected.slice(-2).map(({ detail }) => detail.slice(14, 21))).toEqual(['b-label', 'a-label']);
  const withoutDetails = JSON.stringify(rejected, ['index', 'pointer', 'rule']);
  expect(stored.result.length).toBeLessThan(1.1 * withoutDetails.length);
});

/** Values of every shape, each with a mark that no schema or table has. */
function markedValues(random) {
  const digits = `7531${1000 + random(9000)}`;
  const text = `zqx${digits}`;
  const scalars = [text, text.repeat(9), `${text}@`, ` ${text}\n`, `${text}\0`, Number(digits), -Number(digits)];
  scalars.push(Number(`0.${digits}`), digits, `${digits}-01-01`, `2026-01-15 ${text}`);
  const scalar = () => scalars[random(scalars.length)];
  return [scalar, scalar, scalar, () => [scalar(), scalar()], () => ({ v: scalar() })][random(5)]();
}

/** Sends marked values for these members in a request and in a job, and looks for the marks in every error. */
async function plantMarks(server, names) {
  const random = seededRandom(1);
  const records = times(50 * names.length, (n) => ({ [names[n % names.length]]: markedValues(random) }));
  const answers = [await server.post('/process?onInvalid=skip', records), await server.process(records)];
  const submitted = await server.post('/jobs?onInvalid=skip', records, { key: newKey() });
  await runJob(server.api, submitted.json.jobRecordId);
  answers.push(await server.get(`/jobs/${submitted.json.jobRecordId}?receipt=true`));

  const errors = answers.flatMap(({ json }) => json.rejected ?? json.errors);
  errors.push(...server.reports.flatMap((report) => report.errors));
  expect(errors.length).toBeGreaterThan(records.length);
  expect(errors.filter(({ detail }) => !detail || detail === 'breaks a rule of this API')).toEqual([]);
  expect(JSON.stringify(errors)).not.toMatch(/zqx|7531/i);
}

describe('no marked value comes back', () => {
  const optionalMembers = {
    'JSON Schema': (members) => ({ properties: members }),
    Zod: (members) => z.object(members).partial(),
    'Zod 3': (members) => z3.object(members).partial(),
    Valibot: (members) => v.partial(v.object(members)),
    ArkType: (members) => type(members).partial(),
  };

  test.each(Object.entries(cases))('from %s', async (name, [, ...all]) => {
    const members = Object.fromEntries(all.map(([member], at) => [`m${at}`, member]));
    await plantMarks(await serveRules({ schema: optionalMembers[name](members) }), Object.keys(members));
  });

  test('from a transform, even one that makes names of values', async () => {
    const transform = (record) => (record.pair ? { [`${record.pair}`]: '\0' } : mightyEtlTransform(record));
    await plantMarks(await serveRules({ transform }), ['pair', 'amount']);
  });
});

describe.runIf(hasPostgres)('a table', () => {
  const db = useDatabase('postgres');

  /** Has a column for each way in which a table can refuse. */
  async function serveStrictTable(apiOptions) {
    const [mood, parents] = [uniqueName('mood'), await db.createTable('id text PRIMARY KEY')];
    await db.query(`CREATE TYPE ${mood} AS ENUM ('sad', 'it''s ok'); CREATE DOMAIN ${mood}s AS ${mood}[]`);
    const definitions = {
      sku: 'varchar(5)',
      qty: 'smallint CHECK (qty BETWEEN -5 AND 5)',
      price: 'numeric(6, 2) CHECK (price > 0.5)',
      plan: `varchar(9) CHECK (plan IN ('a AND b', 'c'))`,
      code: 'text CHECK (length(code) < 3)',
      odd: 'int CHECK (odd > 0 OR odd < -9)',
      mood,
      moods: `${mood}s`,
      parent: `text REFERENCES ${parents}`,
      host: 'inet',
      day: 'date',
      at: 'timestamptz',
      flag: 'boolean',
      a: 'int',
      b: 'int',
      told: 'text',
    };
    const columns = Object.keys(definitions);
    const definition = `${columns.map((name) => `${name} ${definitions[name]}`)}, UNIQUE (a, b), CHECK (a < b)`;
    const raise = `IF NEW.told IS NOT NULL THEN
      RAISE check_violation USING MESSAGE = NEW.told, CONSTRAINT = NEW.told, COLUMN = NEW.told; END IF`;
    const options = { columns, after: trigger('BEFORE INSERT', raise) };
    return { columns, ...(await serveTable(db, definition, options, { recordId: false, ...apiOptions })) };
  }

  test('has its constraints put into words, with no SQL', async () => {
    const server = await serveStrictTable();
    const refused = [
      [{ qty: 6 }, '/qty must be at least -5 and must be at most 5'],
      [{ price: 0 }, '/price must be greater than 0.5'],
      [{ plan: 'x' }, '/plan takes one of "a AND b" or "c"'],
      [{ code: 'abc' }, '/code takes at most 2 characters'],
      [{ odd: 0 }, "/odd fails one of the table's checks"],
      [{ mood: 'x' }, `/mood takes one of "sad" or "it's ok"`],
      [{ moods: ['x'] }, `/moods takes one of "sad" or "it's ok"`],
      [{ parent: 'x' }, '/parent must refer to a row that exists'],
      [{ a: 1, b: 2 }, 'must be unique in "a" and "b", but is the same as in another row'],
      [{ a: 2, b: 1 }, `fails one of the table's checks in "a" and "b"`],
      [{ told: 'x' }, "is refused by one of the table's own rules"],
    ];
    const { rejected } = await skip(server, [{ a: 1, b: 2 }, ...refused.map(([record]) => record)]);
    expect(worded(rejected)).toEqual(refused.map(([, words]) => words));
  });

  test.each([undefined, (record) => (record.pair ? { [`${record.pair}`.trim()]: 1 } : record)])(
    'gives no marked value back (%#)',
    async (transform) => {
      const server = await serveStrictTable({ transform });
      await plantMarks(server, [...server.columns, 'pair']);
    },
  );
});
