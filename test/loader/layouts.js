import fc from 'fast-check';

const records = fc.array(fc.dictionary(fc.string(), fc.jsonValue({ maxDepth: 2, stringUnit: 'grapheme' })), {
  maxLength: 4,
});
const indent = fc.constantFrom(0, 2, '\t');

/** A `list` of records, and the `bytes` of a file that has them in one of the layouts that the loader takes. */
export const laidOutFile = fc
  .tuple(records, indent, fc.boolean(), fc.constantFrom('\n', '\r\n'), fc.constantFrom('', '\uFEFF'))
  .map(([list, space, isArray, lineEnd, mark]) => {
    const text = (isArray ? [list] : list).map((value) => JSON.stringify(value, null, space)).join('\n');
    return { list, bytes: Buffer.from(mark + text.replaceAll('\n', lineEnd)) };
  });
