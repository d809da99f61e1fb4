import { readFileSync } from 'node:fs';
import { contractFiles } from 'etl-contract/contract';
import { expect, test } from 'vitest';

const files = contractFiles();

// Never change this file. It has the schemas as they were released, one to a line, without their descriptions.
const released = readFileSync(new URL('released-schemas.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));

/** A schema takes no less if one of these gains an entry, since the released objects allowed no other members. */
const MAY_GROW = ['properties', '$defs', 'oneOf', 'examples'];
const NOTES = ['description'];
/** These say when a member may be there that the released schema did not allow at all. */
const ON_NEW_MEMBERS = ['dependentRequired', 'dependentSchemas'];

/** Gives `now` without what a later release may add to `then`. */
function withoutAdditions(now, then, keyword) {
  if (typeof now !== 'object' || typeof then !== 'object') return now;
  const mayGrow = MAY_GROW.includes(keyword);
  if (Array.isArray(now))
    return mayGrow ? now.filter((item) => JSON.stringify(then).includes(JSON.stringify(item))) : now;
  const isKept = (name) => name in then || !(mayGrow || [...NOTES, ...ON_NEW_MEMBERS].includes(name));
  const entries = Object.entries(now).filter(([name]) => isKept(name));
  const kept = Object.fromEntries(entries.map(([name, value]) => [name, withoutAdditions(value, then[name], name)]));
  return then.additionalProperties === false ? { additionalProperties: false, ...kept } : kept;
}

test.each(released.map((schema) => [schema.$id.split(':')[2], schema]))('%s takes all that it took', (path, schema) => {
  expect(withoutAdditions(files[path], schema)).toEqual(schema);
});

test('no schema refuses an unknown member', () => {
  expect(JSON.stringify(released.map(({ $id }) => files[$id.split(':')[2]]))).not.toContain(
    '"additionalProperties":false',
  );
});
