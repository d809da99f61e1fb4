// Where a read ends cannot be chosen through the command, so this tests the splitter itself.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { textOf } from '../../src/loader/record-text.js';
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
    expect(split(bytes, size).map(textOf)).toEqual(list.map((record) => JSON.stringify(record)));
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
