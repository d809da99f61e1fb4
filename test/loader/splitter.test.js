// Where a read ends cannot be chosen through the command, so this tests the splitter itself.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { sentBytesOf, textOf } from '../../src/loader/record-text.js';
import { areSound } from '../../src/loader/check.js';
import { Splitter } from '../../src/loader/splitter.js';

function split(bytes, chunkSize) {
  const splitter = new Splitter();
  const pieces = [];
  try {
    for (let at = 0; at < bytes.length; at += chunkSize)
      pieces.push(...splitter.split(bytes.subarray(at, at + chunkSize)));
    return [...pieces, ...splitter.split()];
  } catch (error) {
    return error.message;
  }
}

const records = fc.array(fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 2, stringUnit: 'grapheme' })), {
  maxLength: 4,
});
const indent = fc.constantFrom(0, 2, '\t');
const file = fc
  .tuple(records, indent, fc.boolean(), fc.constantFrom('\n', '\r\n'), fc.constantFrom('', '\uFEFF'))
  .map(([list, space, isArray, lineEnd, mark]) => {
    const text = (isArray ? [list] : list).map((value) => JSON.stringify(value, null, space)).join('\n');
    return { list, bytes: Buffer.from(mark + text.replaceAll('\n', lineEnd)) };
  });
const chunkSize = fc.integer({ min: 1, max: 40 });
const settings = { seed: 1, numRuns: 400 };

test('any layout gives the same records, wherever the reads end', () => {
  const property = fc.property(file, chunkSize, ({ list, bytes }, size) => {
    const texts = list.map((record) => JSON.stringify(record));
    expect(split(bytes, size).map(textOf)).toEqual(texts);
    expect(split(bytes, size).map(sentBytesOf).map(String)).toEqual(texts);
  });
  fc.assert(property, settings);
});

test('a damaged file gives the same pieces or the same error, wherever the reads end', () => {
  const property = fc.property(
    file,
    chunkSize,
    fc.nat(),
    fc.constantFrom(...'"\\\n{}[], x'),
    ({ bytes }, size, place, character) => {
      const damaged = Buffer.from(bytes);
      damaged[place % damaged.length] = character.charCodeAt(0);
      expect(split(damaged, size)).toEqual(split(damaged, Infinity));
    },
  );
  fc.assert(property, settings);
});

test('skipping sound lines counts the same records, and finds the same bad ones on the same lines', () => {
  const maxRecordBytes = 20;
  let skipped = 0;
  function check(bytes, size, maySkip) {
    const splitter = new Splitter();
    const found = [];
    let count = 0;
    try {
      for (let at = 0; at < bytes.length + size; at += size) {
        const chunk = at < bytes.length ? bytes.subarray(at, at + size) : undefined;
        const lines = chunk && maySkip ? splitter.skipSoundLines(chunk, maxRecordBytes) : 0;
        skipped += lines;
        count += lines;
        for (const piece of lines > 0 ? [] : splitter.split(chunk)) {
          if (!areSound([piece], maxRecordBytes)) found.push({ index: count, line: piece.line });
          count++;
        }
      }
      return { count, found };
    } catch (error) {
      return error.message;
    }
  }

  const sound = fc.constantFrom('{}', '{"a":1}', ' {"a": [1, {}]}\r');
  const odd = fc.constantFrom(
    ...['', 'null', '[]', '{', '}', ']', '{},', '{},{}', '{"a":[1', '2]},{}', '{"a":"', '{\n "a":1\n}', '{}\r{}'],
    ...['\uFEFF{}', '{"a":1,"a":2}', '{"a":"\\u0000"}', '{"a":"0123456789abc"}', '{"a":[1\n2]},{}'],
  );
  const lines = fc.array(fc.oneof({ arbitrary: sound, weight: 4 }, odd), { maxLength: 20, size: 'max' });
  const property = fc.property(lines, chunkSize, (list, size) => {
    const bytes = Buffer.from(list.join('\n'));
    expect(check(bytes, size, true)).toEqual(check(bytes, size, false));
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
  expect(skipped).toBeGreaterThan(3000);
});
