// The command reads 256 KiB at a time. These tests need reads of a few bytes, so they call the splitter and the check.
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { entryOf, FileCheck } from '../../src/loader/check.js';
import { JsonSplitter } from '../../src/loader/json/splitter.js';
import { laidOutFile } from './layouts.js';

function split(bytes, chunkSize) {
  const splitter = new JsonSplitter();
  const records = [];
  try {
    for (let at = 0; at < bytes.length; at += chunkSize)
      records.push(...splitter.split(bytes.subarray(at, at + chunkSize)));
    return [...records, ...splitter.split()];
  } catch (error) {
    return error.message;
  }
}

const chunkSize = fc.integer({ min: 1, max: 40 });
const settings = { seed: 1, numRuns: 400 };

test('any layout gives the same records, wherever the reads end', () => {
  const property = fc.property(laidOutFile, chunkSize, ({ list, bytes }, size) => {
    const texts = list.map((record) => JSON.stringify(record));
    expect(split(bytes, size).map((record) => String(entryOf(record, Infinity).bytes))).toEqual(texts);
  });
  fc.assert(property, settings);
});

test('a damaged file gives the same records or the same error, wherever the reads end', () => {
  const property = fc.property(
    laidOutFile,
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

test('the quick check of whole lines gives the same count or the same error as the splitter', () => {
  const { skipValid } = JsonSplitter.prototype;
  const spy = vi.spyOn(JsonSplitter.prototype, 'skipValid');
  onTestFinished(() => spy.mockRestore());
  let skipped = 0;
  function check(bytes, size, isSkipping, isQuick) {
    spy.mockClear().mockImplementation(function (...args) {
      const lines = isQuick ? skipValid.apply(this, args) : 0;
      skipped += lines;
      return lines;
    });
    const fileCheck = new FileCheck(new JsonSplitter(), 20, isSkipping);
    try {
      for (let at = 0; at < bytes.length; at += size) fileCheck.add(bytes.subarray(at, at + size));
      fileCheck.add();
      return fileCheck.count;
    } catch (error) {
      return error.message;
    }
  }

  const valid = fc.constantFrom('{}', '{"a":1}', ' {"a": [1, {}]}\r');
  const odd = fc.constantFrom(
    ...['', 'null', '[]', '{', '}', ']', '{},', '{},{}', '{"a":[1', '2]},{}', '{"a":"', '{\n "a":1\n}', '{}\r{}'],
    ...['\uFEFF{}', '{"a":1,"a":2}', '{"a":"\\u0000"}', '{"a":"0123456789abc"}', '{"a":[1\n2]},{}'],
  );
  const lines = fc.array(fc.oneof({ arbitrary: valid, weight: 4 }, odd), { maxLength: 20, size: 'max' });
  const property = fc.property(lines, chunkSize, (list, size) => {
    const bytes = Buffer.from(list.join('\n'));
    for (const isSkipping of [false, true]) {
      expect(check(bytes, size, isSkipping, true)).toEqual(check(bytes, size, isSkipping, false));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
  expect(skipped).toBeGreaterThan(3000);
});
