import { describe, expect, test } from 'vitest';
import { inBothForms } from '../support/both-forms.js';
import { useDatabase } from '../support/database.js';
import { serveTable } from '../support/tables.js';

const db = useDatabase();

/** Gives for each value what a column of the type stores, in UTC, or else the rule that refuses it. */
async function outcomesOf(type, values, options) {
  const select = `${type === 'timestamptz' ? `(v AT TIME ZONE 'UTC')` : 'v'}::text`;
  const write = await inBothForms(db, `v ${type}`, { columns: ['v'], ...options }, select);
  const { rows, rejected } = await write(values.map((v) => ({ v })));
  const rules = new Map(rejected.map((text) => text.split('/v ')));
  return values.map((value, at) => [value, rules.get(`/${at}`) ?? rows.shift()]);
}

async function expectOutcomes(type, options, valuesByOutcome) {
  const expected = Object.entries(valuesByOutcome).flatMap(([outcome, values]) => values.map((v) => [v, outcome]));
  expect(
    await outcomesOf(
      type,
      expected.map(([value]) => value),
      options,
    ),
  ).toEqual(expected);
}

test('a date is taken in every spelling that has one meaning', () =>
  expectOutcomes(
    'date',
    {},
    {
      '2026-01-15': [
        '2026/01/15',
        '2026.1.15',
        '2026-Jan-15',
        'Jan 15 2026',
        'JAN. 15, 2026',
        'January 15th, 2026',
        '15 January 2026',
        '15-Jan-2026',
        '15JAN2026',
        ' Thursday,  15 January 2026 ',
        '2026/01/15 12:00 AM',
        'Thu, 15 Jan 2026 00:00:00 GMT',
      ],
      '2024-09-01': ['Sept 1, 2024', '1. September 2024'],
      column_date_format: [
        '15/01/2026',
        '15 Jan 26',
        'Jan 2026',
        'Feb 30 2026',
        '2026/13/01',
        '2026/01-15',
        '15 Janvier 2026',
        'Fri, 15 Jan 2026',
        '2026/01/15 09:30',
        '20260115',
        '',
      ],
    },
  ));

test('a time is taken as programs print it, unless its zone is in doubt', () =>
  expectOutcomes(
    'timestamptz',
    {},
    {
      '2026-01-15 09:30:00.123': ['2026-01-15 09:30:00.123 UTC', '2026-01-15T10:30:00,123+01:00'],
      '2026-01-15 09:30:00': [
        'Thu, 15 Jan 2026 09:30:00 GMT',
        'Thu, 15 Jan 2026 10:30:00 +0100 (CET)',
        '15 Jan 2026 09:30 -0000',
        'Thu Jan 15 2026 04:30:00 GMT-0500 (Eastern Standard Time)',
        'Thu Jan 15 09:30:00 UTC 2026',
        'Thu Jan 15 10:30:00 2026 +0100',
        '15/Jan/2026:10:30:00 +0100',
        '2026-01-15 10:30:00 +0100 CET',
        '2026-01-15T10:30+01:00[Europe/Berlin]',
        'January 15, 2026 at 9:30\u202fAM UTC',
      ],
      column_time_zone: ['Jan 15 2026', '2026/01/15 09:30'],
      column_timestamp_format: [
        'Thu, 15 Jan 2026 09:30:00 CST',
        '2026-01-15 09:30:00 GMT+1',
        '2026-01-15 09:30:00 UTC+01:00',
        '2026-01-15 09:30:00+00 BC',
        'Thursday, 15-Jan-26 09:30:00 GMT',
        '2026/01/15 0:30 PM UTC',
        '2026/01/15 09:61 UTC',
      ],
    },
  ));

test('a spelt time is held to its column and to timeZone', async () => {
  await expectOutcomes(
    'timestamptz',
    { timeZone: 'Europe/Berlin' },
    {
      '2026-07-05 19:30:00': ['Jul 5 2026 9:30 PM', 'Sun Jul  5 21:30:00 2026', '5 July 2026 19:30 UTC'],
    },
  );
  await expectOutcomes(
    'timestamp(0)',
    {},
    {
      '2026-01-15 12:30:00': ['2026/01/15 12:30 pm', '2026-01-15 12:30:00 UTC'],
      column_no_time_zone: ['15 Jan 2026 12:30:00 +0100'],
      column_precision: ['2026/01/15 12:30:00.5'],
    },
  );
});

test('dateOrder says whether the day or the month comes first', async () => {
  await expectOutcomes(
    'date',
    { dateOrder: 'dmy' },
    {
      '2026-02-01': ['01/02/2026', '1.2.2026', '01-02-2026', '2026/02/01', 'Feb 1 2026'],
      column_date_format: ['01/13/2026', '01/02/26'],
    },
  );
  await expectOutcomes(
    'timestamp',
    { dateOrder: 'mdy' },
    {
      '2026-01-02 21:30:00': ['01/02/2026 21:30', '1/2/2026, 9:30:00 PM'],
      column_timestamp_format: ['13/01/2026'],
    },
  );
});

test('epochUnit says what a number counts, and no digit of it is lost', async () => {
  await expectOutcomes(
    'timestamptz',
    { epochUnit: 'milliseconds', timeZone: 'Asia/Tokyo' },
    {
      '2026-01-15 09:30:00.123': [1768469400123, '1768469400123', '1.768469400123e12'],
      '1969-12-31 23:59:59.9985': [-1.5],
      column_timestamp_format: [1768469400123456, '1e900', '01768469400123', true],
    },
  );
  await expectOutcomes(
    'timestamp',
    { epochUnit: 'microseconds' },
    {
      '9999-12-31 23:59:59.999999': ['253402300799999999'],
      '0001-01-01 00:00:00': ['-62135596800000000'],
      column_timestamp_format: ['253402300800000000', '-62135596800000001'],
    },
  );
  await expectOutcomes(
    'timestamp(0)',
    { epochUnit: 'seconds' },
    {
      '2026-01-15 09:30:00': [1768469400],
      column_precision: [1768469400.5],
      column_timestamp_format: [1768469400123],
    },
  );
  await expectOutcomes('date', { epochUnit: 'seconds' }, { '2026-01-15': [1768435200], column_date_format: [20468] });
});

test.each([
  ['01/02/2026', 'dateOrder'],
  [1768469400123, 'epochUnit'],
  ['1768469400123', 'epochUnit'],
  ['2026-01-15 09:30', 'timeZone'],
])('the refusal of %j tells only the host of %s', async (v, option) => {
  const causes = [];
  const onError = ({ cause }) => causes.push(cause.message);
  const { process } = await serveTable(db, 'id text, v timestamptz', { columns: ['id', 'v'] }, { onError });
  const answer = await process([{ id: 'a', v }]);
  expect(answer.status).toBe(422);
  expect(JSON.stringify(answer.json)).not.toContain(option);
  expect(causes).toEqual([expect.stringContaining(`"${option}"`)]);
});

describe('the detail of a refusal says what the column takes', () => {
  test.each([
    ['varchar(12)', 'a secret that is too long', 'takes at most 12 characters'],
    ['char(1)', 'secret', 'takes at most 1 character'],
    ['int2', 40000, 'takes a whole number from -32768 to 32767'],
    ['numeric(6,2)', 1.005, 'takes at most 2 decimal places'],
    ['numeric(6,2)', 12345, 'takes at most 4 digits before the decimal point'],
    ['numeric(3,3)', 1, 'takes a number closer to zero than 1'],
    ['numeric(4,-2)', 150, 'takes a multiple of 100'],
    ['timestamp(3)', '2026-01-15T09:30:00.1234', 'takes seconds with at most 3 decimal places'],
    [
      'date',
      '01/02/2026',
      'could have its day or its month first; it takes a real date such as 2026-01-15, with no time but midnight',
    ],
    ['int NOT NULL', null, 'needs a value'],
  ])('%s', async (type, v, detail) => {
    const write = await inBothForms(db, `v ${type}`, { columns: ['v'] });
    expect((await write([{ v }])).details).toEqual([detail]);
  });

  test('and which members a record needs', async () => {
    const write = await inBothForms(db, 'a int, b int, c int, UNIQUE (a, b)', {
      columns: { a: 'shop', b: 'item.sku', c: 'c' },
      onConflict: { key: ['a', 'b'], action: 'skip' },
    });
    expect((await write([{ shop: 1 }])).details).toEqual([
      'needs a value, since a record is identified by "shop" and "item.sku"',
    ]);
  });
});
