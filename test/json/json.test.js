import { isUtf8 } from 'node:buffer';
import { ExactNumber, parseJsonArray, stringify } from 'etl-contract/json';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';

const seeded = { seed: 20_260_101, numRuns: 400 };

function refusalOf(input, limits) {
  try {
    parseJsonArray(input, limits);
  } catch ({ errorCode, errors }) {
    return [errorCode, errors[0]?.rule, errors[0]?.pointer];
  }
}

const text = fc.string({ unit: 'binary', maxLength: 8 }).filter((s) => !s.includes('\0'));
const name = fc.oneof(text, fc.constantFrom('0', '7', 'a"b', 'a\\', '{', ':', ','));
const scalar = fc.oneof(
  text,
  fc.constantFrom(null, true, false, '\\"', '[1e999]'),
  fc.double({ noNaN: true, min: -(2 ** 53) + 1, max: 2 ** 53 - 1 }),
);
const valuesOver = (leaf) =>
  fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      leaf,
      fc.array(tie('value'), { maxLength: 4 }),
      fc.dictionary(name, tie('value'), { maxKeys: 4, noNullPrototype: true }),
    ),
  })).value;
const value = valuesOver(scalar);
const escaped = (s) => s.replace(/[\s\S]/g, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);

describe('parseJsonArray', () => {
  test('agrees with JSON.parse on ordinary arrays, however they are spaced', () => {
    fc.assert(
      fc.property(fc.array(value), fc.constantFrom('', '\t', ' \r\n'), (batch, indent) => {
        const json = JSON.stringify(batch, null, indent);
        expect(parseJsonArray(json)).toEqual(JSON.parse(json));
        expect(parseJsonArray(Buffer.from(`\uFEFF${json}`))).toEqual(JSON.parse(json));
      }),
      seeded,
    );
  });

  test('decodes the few members that are not ASCII, wherever they are', () => {
    const plain = Object.fromEntries(Array.from({ length: 12 }, (_, n) => [`n${n}`, n]));
    const rare = fc.constantFrom('é', '😀"\u00e9', 'a\n€', ['é'], { é: 1 }, { a: 'ÿ' }, 'a', new ExactNumber('1e400'));
    const record = fc.dictionary(fc.constantFrom('a', 'b', 'c', 'ß'), rare, { maxKeys: 2, noNullPrototype: true });
    fc.assert(
      fc.property(fc.array(fc.oneof(rare, record, record), { maxLength: 3 }), (more) => {
        const batch = [plain, plain, ...more];
        expect(parseJsonArray(Buffer.from(stringify(batch)))).toEqual(batch);
      }),
      seeded,
    );
  });

  test('reads the names of a text the same, whichever text came before it', () => {
    const spellings = ['a', 'b', 'ab', '', 'é', 'Ã©', '\\u0061', 'a\\"', 'a\\":0,\\"b', '\\\\', '\\u00c3\\u00a9'];
    const texts = fc.array(fc.array(fc.constantFrom(...spellings, '__proto__'), { maxLength: 4 }), { maxLength: 3 });
    const print = (objects) => `[${objects.map((names) => `{${names.map((each) => `"${each}":1e999`)}}`)}]`;
    const outcomeOf = (json) => refusalOf(json) ?? stringify(parseJsonArray(json));
    fc.assert(
      fc.property(texts, fc.nat(3), texts, (earlier, keptCount, [first = [], ...others]) => {
        // The text starts as the earlier one did, and then goes its own way.
        const json = print([[...(earlier[0] ?? []).slice(0, keptCount), ...first], ...others]);
        parseJsonArray('[]');
        const expected = outcomeOf(json);
        outcomeOf(print(earlier));
        expect(outcomeOf(json)).toEqual(expected);
      }),
      { ...seeded, numRuns: 3000 },
    );
  });

  test('finds a planted duplicate, also an escaped one, at any depth', () => {
    fc.assert(
      fc.property(name, value, value, fc.nat(5), (member, first, second, depth) => {
        const object = `{${JSON.stringify(member)}:${JSON.stringify(first)},"${escaped(member)}" :${JSON.stringify(second)}}`;
        const pointer = `/1${'/k'.repeat(depth)}/${member.replaceAll('~', '~0').replaceAll('/', '~1')}`;
        const json = `[{},${'{"k":'.repeat(depth)}${object}${'}'.repeat(depth)}]`;
        expect(refusalOf(json)).toEqual(['etl_invalid_json', 'duplicate_member', pointer]);
      }),
      seeded,
    );
  });

  test('puts planted long numbers where they were, with every digit', () => {
    const long = fc
      .stringMatching(/^-?[1-9]\d{0,20}(\.\d{1,9})?\d{18}[1-9](e-?\d{1,2})?$/)
      .map((digits) => new ExactNumber(digits));
    fc.assert(
      fc.property(fc.array(valuesOver(fc.oneof(scalar, long))), (batch) => {
        const json = stringify(batch);
        expect(stringify(parseJsonArray(json))).toBe(json);
      }),
      seeded,
    );
  });

  test('refuses every damaged text that JSON.parse refuses', () => {
    fc.assert(
      fc.property(fc.array(value), fc.nat(), fc.constantFrom(...'"\\[]{},:e-0 ', ''), (batch, at, junk) => {
        const json = JSON.stringify(batch);
        const damaged = json.slice(0, at % json.length) + junk + json.slice((at % json.length) + 1);
        fc.pre(
          !Object.hasOwn(
            attempt(() => JSON.parse(damaged)),
            'value',
          ),
        );
        expect(refusalOf(damaged)?.[0]).toBe('etl_invalid_json');
      }),
      seeded,
    );
  });

  test.each([',', ', '])(
    'judges a member alike in the first record and in one that repeats its names, with %j',
    (comma) => {
      const members = ['"id":"a b"', '"amount":-10.25', '"n": 0', '"note":null', '"big":900719925474099', '"note2": 1'];
      const record = `{${members.join(comma)}}`;
      const before = `${record}${comma}${record}${comma}`;
      function answerTo(batch, offsetOfRecord) {
        try {
          return stringify(parseJsonArray(batch).at(-1));
        } catch ({ errors: [{ rule, pointer }], offset }) {
          return { rule, member: pointer.split('/')[2], offset: offset - offsetOfRecord };
        }
      }
      for (let at = 1; at < record.length - 1; at++) {
        for (const junk of [...'"\\{}[,:.e-03n é\n\0', '', '33', '\\u0000', ',"id":1']) {
          for (const removed of [0, 1]) {
            const damaged = `${record.slice(0, at)}${junk}${record.slice(at + removed)}    `;
            expect(answerTo(`[${before}${damaged}]`, before.length), damaged).toEqual(answerTo(`[${damaged}]`, 0));
          }
        }
      }
    },
  );

  test('takes exactly the bytes that are UTF-8', () => {
    const edge = fc.constantFrom(
      0x41,
      0x7f,
      0x80,
      0x8f,
      0x90,
      0x9f,
      0xa0,
      0xbf,
      0xc1,
      0xc2,
      0xdf,
      0xe0,
      0xed,
      0xef,
      0xf0,
      0xf4,
      0xf5,
    );
    fc.assert(
      fc.property(fc.nat(4), fc.array(edge, { maxLength: 4 }), (padding, bytes) => {
        const body = Buffer.concat([Buffer.from(`["${'a'.repeat(padding)}`), Buffer.from(bytes), Buffer.from('"]')]);
        expect(refusalOf(body)?.[1]).toBe(isUtf8(body) ? undefined : 'not_utf8');
      }),
      { ...seeded, numRuns: 5000 },
    );
  });

  test('judges each run of escapes by the string that it stands for', () => {
    const part = fc.constantFrom('\\ud83d', '\\uDE00', '\\udbff', '\\ue000', '\\u0000', '\\\\', 'u0000', '\\n', 'é');
    fc.assert(
      fc.property(fc.array(part, { maxLength: 4 }), (parts) => {
        const json = `["${parts.join('')}"]`;
        const [string] = JSON.parse(json);
        const rule = string.includes('\0') ? 'nul_character' : string.isWellFormed() ? undefined : 'unpaired_surrogate';
        expect(refusalOf(json)?.[1]).toBe(rule);
      }),
      seeded,
    );
  });

  test('tells names apart that are nearly the same, in any order and with gaps', () => {
    const alike = fc.constantFrom('', 'a', 'b', 'ab', 'abc', 'abcd', 'abcde', 'abXde', 'abcdefghi', 'abcdXfghi', 'é');
    fc.assert(
      fc.property(fc.array(fc.array(alike, { maxLength: 5 })), (batch) => {
        const json = `[${batch.map((names) => `{${names.map((each) => `"${each}":1e400`)}}`)}]`;
        const at = batch.findIndex((names) => new Set(names).size < names.length);
        const repeated = batch[at]?.find((each, place) => batch[at].indexOf(each) < place);
        if (at < 0) expect(stringify(parseJsonArray(json))).toBe(json);
        else expect(refusalOf(json)).toEqual(['etl_invalid_json', 'duplicate_member', `/${at}/${repeated}`]);
      }),
      seeded,
    );
  });

  test.each([
    ...['[^', '[1,^]', '[1 ^2]', '[1] ^x', '[1]^,', '[1^}', '[{^]', '[{"a"^}]', '[{"a":^}]', '[{"a":1,^}]', '[{^a:1}]'],
    ...['[tru^]', '[true^e]', '[^NaN]', '[0^1]', '[-^]', '[1.^e1]', '[1.5e+^]', '[^.5]', "[^'a']", '[[],{},^\u00a0]'],
    ...['["é😀^', '["a^\n"]', '["\\^x"]', '["\\u12^"]', '["\\u0000\\n\\\\"^"]', '\uFEFF["é",^😀]'],
  ])('gives the offset of the syntax error in %j', (marked) => {
    const offset = Buffer.from(marked).indexOf('^');
    const broken = marked.replace('^', '');
    for (const input of [broken, Buffer.from(broken)]) {
      expect(() => parseJsonArray(input)).toThrow(expect.objectContaining({ offset }));
    }
  });

  test.each([1, 2, 5, 6, 7, 13, 14, 15, 22, 23])('tells two names of %i letters apart by any one of them', (length) => {
    for (let at = 0; at < length; at++) {
      const batch = ['a', 'b', 'a', 'a'].map((odd) => ({ [`${'a'.repeat(at)}${odd}`.padEnd(length, 'a')]: 1 }));
      expect(parseJsonArray(Buffer.from(JSON.stringify(batch)))).toEqual(batch);
    }
  });

  test('finds no syntax error before the end of a text that is only cut short', () => {
    fc.assert(
      fc.property(fc.array(value), fc.nat(), (batch, at) => {
        const characters = [...JSON.stringify(batch, null, 1)];
        const cut = characters.slice(0, 1 + (at % (characters.length - 1))).join('');
        expect(() => parseJsonArray(cut)).toThrow(expect.objectContaining({ offset: Buffer.byteLength(cut) }));
      }),
      seeded,
    );
  });

  test.each([
    '0.1',
    '1.0',
    '1E22',
    '-0',
    '9007199254740991',
    '0.30000000000000004',
    '1.5000000000000000000',
    '5e-324',
    '0e999',
  ])('%s is a plain number', (literal) => expect(parseJsonArray(`[${literal}]`)).toEqual([Number(literal)]));

  test.each([
    '9007199254740992',
    '-9007199254740993',
    '10000000000000000000000',
    '99999999999999.99',
    '37.774929999999998',
    '1e400',
    '1e-400',
    '4e-324',
  ])('%s is an ExactNumber', (literal) =>
    expect(parseJsonArray(`[{"é":[ ${literal} ]}]`)).toStrictEqual([{ é: [new ExactNumber(literal)] }]),
  );

  test.each([
    ['', 'etl_invalid_json', 'empty_body', ''],
    ['"[]"', 'etl_invalid_json', 'not_an_array', ''],
    ['\uFEFF\uFEFF[]', 'etl_invalid_json', 'not_an_array', ''],
    ['[][]', 'etl_invalid_json', 'syntax', ''],
    ['[{12345678901234567890:1}]', 'etl_invalid_json', 'syntax', ''],
    ['["\ud800"]', 'etl_invalid_json', 'not_utf8', ''],
    [Buffer.from([0x5b, 0x22, 0xc0, 0xaf, 0x22, 0x5d]), 'etl_invalid_json', 'not_utf8', ''],
    [`${'['.repeat(129)}${']'.repeat(129)}`, 'etl_invalid_json', 'too_deep', '/0'],
    ['[{"a":{"b":12345678901234567890},"a":1}]', 'etl_invalid_json', 'duplicate_member', '/0/a'],
    ['["\\u0000",]', 'etl_invalid_json', 'syntax', ''],
    ['[1,{"a":["\\u0000"]}]', 'etl_invalid_record', 'nul_character', '/1/a/0'],
    ['[{"\\uDC00":1}]', 'etl_invalid_record', 'unpaired_surrogate', '/0/\udc00'],
    ['[1e1001]', 'etl_invalid_record', 'number_too_large', '/0'],
    ['[0e-1001]', 'etl_invalid_record', 'number_too_large', '/0'],
    [`[${'1'.repeat(1001)}]`, 'etl_invalid_record', 'number_too_large', '/0'],
    ['[{},[{"\\u005f_proto__":1}]]', 'etl_invalid_record', 'prototype_member', '/1'],
    ['[{"constructor":{"prototype":{}}}]', 'etl_invalid_record', 'prototype_member', '/0'],
  ])('refuses bad input (%#)', (input, ...expected) => expect(refusalOf(input)).toEqual(expected));

  test('takes what is just within the rules', () => {
    const inputs = [
      `${'['.repeat(128)}${']'.repeat(128)}`,
      `[${'1'.repeat(1000)},1e1000]`,
      '[{"constructor":"x","prototype":1}]',
    ];
    for (const input of inputs) expect(stringify(parseJsonArray(input))).toBe(input);
  });

  test('keeps to the limits that it is given', () => {
    expect(parseJsonArray('[[1,2,3],2]', { maxBatchRecords: 2, maxPayloadBytes: 11 })).toHaveLength(2);
    expect(refusalOf('[1,2,3]', { maxBatchRecords: 2 })[0]).toBe('etl_batch_too_large');
    expect(refusalOf('["é"]', { maxPayloadBytes: 5 })[0]).toBe('etl_payload_too_large');
    expect(() => parseJsonArray('[]', { maxBytes: 1 })).toThrow(/"maxBytes"/);
  });
});

function attempt(run) {
  try {
    return { value: run() };
  } catch {
    return {};
  }
}

describe('ExactNumber and stringify', () => {
  const big = new ExactNumber('1533947986218845197');

  test('keeps its digits as text, and is the nearest double in arithmetic', () => {
    expect([String(big), `${big}`, JSON.stringify(big)]).toEqual([big.literal, big.literal, `"${big.literal}"`]);
    expect(new ExactNumber('37.774929999999998') + 1).toBe(38.77493);
    expect(() => new ExactNumber('1,"admin":true')).toThrow(TypeError);
  });

  test('prints exact numbers as numbers, and the rest as JSON.stringify does', () => {
    expect(stringify({ big, n: [2n ** 64n] })).toBe('{"big":1533947986218845197,"n":[18446744073709551616]}');
    const ordinary = { at: new Date(0), gone: undefined, list: [undefined, '\ud800'], nested: { toJSON: () => 1 } };
    expect(stringify(ordinary)).toBe(JSON.stringify(ordinary));
  });

  test('refuses what would be lost in silence', () => {
    const loop = [];
    loop.push(loop);
    for (const bad of [Number.NaN, -Infinity, new Date('x'), new Map(), new Set(), Promise.resolve(), loop]) {
      expect(() => stringify([{ bad }])).toThrow(TypeError);
    }
  });
});
