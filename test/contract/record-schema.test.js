// A host's record schema must mean the same inside the document as it does to the server.
import { expect, test } from 'vitest';
import { contractOf } from '../support/openapi.js';
import { serve } from '../support/serve.js';

const DRAFT_07 = 'http://json-schema.org/draft-07/schema#';
const DRAFT_2019 = 'https://json-schema.org/draft/2019-09/schema';
const integer = { type: 'integer' };

/** A schema whose member `v` is `subschema`. */
const withV = (subschema, more) => ({ properties: { v: subschema }, ...more });

async function expectSameVerdicts(options, good, bad) {
  const { api, process } = await serve(options);
  for (const record of [...good, ...bad]) {
    const byServer = (await process([record])).status === 200;
    const byDocument = contractOf(api).faults(['components', 'schemas', 'Batch'], [record]).length === 0;
    const fits = good.includes(record);
    expect({ record, byServer, byDocument }).toEqual({ record, byServer: fits, byDocument: fits });
  }
}

test.each([
  ['$defs', withV({ $ref: '#/$defs/n' }, { $defs: { n: integer } }), [1], ['1']],
  ['a reference to the root', withV({ $ref: '#' }, { type: 'object' }), [{ v: {} }], [{ v: 1 }]],
  [
    'keywords beside a reference',
    withV({ $ref: '#/definitions/n', minimum: 5 }, { $schema: DRAFT_07, definitions: { n: integer } }),
    [5],
    [4, 5.5],
  ],
  [
    'escaped and look-alike names',
    withV(
      { prefixItems: [{ $ref: '#/$defs/a~1b' }, { $ref: '#/$defs/a%20b' }, { $ref: '#/$defs/schema' }] },
      { $defs: { 'a/b': integer, 'a b': { type: 'string' }, schema: false } },
    ),
    [[1, 'x']],
    [['x'], [1, 1], [1, 'x', 0]],
  ],
  [
    'its own $id, and a nested one with pointers of its own',
    withV(
      { anyOf: [{ $ref: 'parts/list.json' }, { $ref: 'https://a.example/order.json#/$defs/n' }] },
      {
        $id: 'https://a.example/order.json',
        $defs: {
          n: integer,
          list: { $id: 'parts/list.json', type: 'array', items: { $ref: '#/$defs/n' }, $defs: { n: { const: 'n' } } },
        },
      },
    ),
    [1, ['n']],
    ['n', [1]],
  ],
  ['a URN as $id', withV({ $ref: '#/$defs/n' }, { $id: 'urn:shop:order', $defs: { n: integer } }), [1], ['1']],
  ['an anchor', withV({ $ref: '#n' }, { $defs: { x: { $anchor: 'n', ...integer } } }), [1], ['1']],
  ['a dynamic anchor', withV({ $ref: '#n' }, { $defs: { x: { $dynamicAnchor: 'n', ...integer } } }), [1], ['1']],
  [
    'an anchor of draft-07',
    withV({ $ref: '#n' }, { $schema: DRAFT_07, definitions: { x: { $id: '#n', ...integer } } }),
    [1],
    ['1'],
  ],
  [
    'a tuple of draft-07, and a pointer into it',
    withV({ items: [integer, { $ref: '#/properties/v/items/0' }], additionalItems: false }, { $schema: DRAFT_07 }),
    [[1, 2]],
    [
      [1, '2'],
      [1, 2, 3],
    ],
  ],
  [
    'dependencies',
    withV({ dependencies: { a: ['b'], c: { required: ['d'] } }, dependentRequired: { a: ['e'] } }),
    [{}, { a: 1, b: 1, e: 1, c: 1, d: 1 }],
    [{ a: 1, b: 1 }, { a: 1, e: 1 }, { c: 1 }],
  ],
  ['nullable', withV({ ...integer, nullable: true }), [1, null], ['1']],
  [
    '$dynamicRef',
    withV(
      { $ref: 'urn:shop:tree' },
      {
        $id: 'urn:shop:order',
        $dynamicAnchor: 'node',
        required: ['id'],
        $defs: { tree: { $id: 'urn:shop:tree', $dynamicAnchor: 'node', items: { $dynamicRef: '#node' } } },
      },
    ),
    [[{ id: 1 }]],
    [[{}]],
  ],
  [
    '$recursiveRef',
    withV({ $recursiveRef: '#' }, { $schema: DRAFT_2019, $recursiveAnchor: true, type: 'object' }),
    [{ v: {} }],
    [{ v: 1 }],
  ],
  [
    'data that looks like keywords',
    withV({ properties: { $ref: integer, definitions: { const: { $ref: '#/a', items: [] } } } }),
    [{ $ref: 1, definitions: { $ref: '#/a', items: [] } }],
    [{ $ref: '1' }, { definitions: {} }],
  ],
])('a schema with %s', async (_, schema, good, bad) => {
  const records = (values) => values.map((v) => ({ id: 'a', v }));
  await expectSameVerdicts({ schema }, records(good), records(bad));
});

test('the rule for the id stands beside the schema', async () => {
  const schema = { properties: { id: true }, additionalProperties: false };
  await expectSameVerdicts({ schema }, [{ id: 'a' }], [{}, { id: 7 }, { id: 'a', v: 1 }]);
});

test('recordId names the member, which may be a number', async () => {
  await expectSameVerdicts(
    { recordId: 'no' },
    [{ no: 7 }, { no: 'a', id: null }],
    [{ id: 'a' }, { no: '' }, { no: [] }],
  );
});

test('a recordId function leaves the id to the schema', async () => {
  const options = { recordId: (record) => record.key.no, schema: { required: ['key'] } };
  await expectSameVerdicts(options, [{ key: { no: 7 } }], [{ id: 'a' }, 7]);
});

test('recordId: false asks for no id', async () => {
  await expectSameVerdicts({ recordId: false }, [{}, { id: null }], [7]);
  await expectSameVerdicts({ recordId: false, schema: { required: ['key'] } }, [{ key: 1 }], [{ id: 'a' }, 7]);
});
