// A rerun finds its batches by their keys and text. These values are what release 0.1.0 sent, and must never change.
import { expect, test } from 'vitest';
import { numbered, startLoading } from './loading.js';

const LABEL = 'März "2026"/01';

const FILE = `\uFEFF[\r\n${String.raw`{ "id": "a", "n": [ 1533947986218845197, 1.10, 1E400, -0 ], "o": { "z": null, "a": true } },
{"id":"b","s":"\u00E9\/\ud83d\ude00 é\u2028 \u001F\u000a\u0022\u005C\\u0041\t"},
{"id":"c",
 "\u0041 b" : " x  y "}]`}`;

const SENT = [
  [
    '"load:c668d77d58ead5528a35c15b6435bc45d5c73ff4f3aee5d990b6cb57bfd43a10"',
    '[{"id":"a","n":[1533947986218845197,1.10,1E400,-0],"o":{"z":null,"a":true}},' +
      '{"id":"b","s":"é/😀 é\u2028 \\u001f\\n\\"\\\\\\\\u0041\\t"}]',
  ],
  ['"load:bab1ad6e51359b6e0164c950fbb72a4200cb2bb0d88be3742769cb076b6fb4a2"', '[{"id":"c","A b":" x  y "}]'],
];

test('a labelled load sends the keys and the text of 0.1.0', async () => {
  const { load, requests } = await startLoading();
  expect((await load(FILE, '--label', LABEL, '--batch-size', 2)).code).toBe(0);
  expect(requests.map(({ key, body }) => [key, body])).toEqual(SENT);
});

test.for([[[]], [['--rejects', '/dev/null']]])(
  'a line without spaces loses its needless escapes too (%j)',
  async ([flags]) => {
    const { load, batches } = await startLoading();
    const lines = String.raw`{"id":"a\/"}
{"id":"\u00e9"}
{"id":"c","s":"\\u00e9\"\n"}`;
    expect((await load(lines, ...flags)).code).toBe(0);
    expect(batches()).toEqual([String.raw`[{"id":"a/"},{"id":"é"},{"id":"c","s":"\\u00e9\"\n"}]`]);
  },
);

test('a line of JSON Lines with two objects or a record separator stays one bad record', async () => {
  const { load, batches } = await startLoading();
  await load('{"id":"a"}\n{"id":"b"}{"id":"c"}\n\x1e{"id":"d"}\n', '--rejects', '/dev/null');
  expect(batches()).toEqual(['[{"id":"a"},null,null]']);
});

test('a CSV file has the same keys, and a text that must never change either', async () => {
  const { load, requests } = await startLoading();
  const file = [
    'id; 2026 ;;"a ""b""";n',
    'a;007;;"é/😀\u2028\x7f\x1f\t\r\n\\""";" { ""x"": [ 1.10, 1E400, ""\\u00e9\\/"" ] } "',
    ';;;;',
    '"b";;;"";""',
    'c; x ;; "y" ; -0 ',
  ].join('\r\n');
  expect((await load(file, '--label', LABEL, '--batch-size', 2, '--json-columns', 'n')).code).toBe(0);
  expect(requests.map(({ key, body }) => [key, body])).toEqual([
    [
      SENT[0][0],
      '[{"id":"a","2026":"007","a \\"b\\"":"é/😀\u2028\x7f\\u001f\\t\\r\\n\\\\\\"","n":{"x":[1.10,1E400,"é/"]}},' +
        '{"id":"b","2026":null,"a \\"b\\"":"","n":null}]',
    ],
    [SENT[1][0], '[{"id":"c","2026":" x ","a \\"b\\"":"y","n":-0}]'],
  ]);
});

test('an atomic load has a key, and cuts its parts at places, that must never change', async () => {
  const { load, requests } = await startLoading({ loads: true, maxBatchRecords: 600 });
  await load(numbered(1200), '--label', LABEL, '--snapshot', '--max-missing', 7);
  const bodies = requests.map(({ body }) => JSON.parse(body));
  expect(new Set(requests.map(({ key }) => key))).toEqual(
    new Set(['"load:ea8020f80ca6d0829e255b060024af69462018bd7d80376de5423e3d9ac3b253"']),
  );
  expect(bodies.flatMap(({ length }) => length ?? []).sort()).toEqual([1000, 200, 500, 500]);
  expect(requests.at(-1).body).toMatch(/^\{"parts":\[[^ ]+\],"snapshot":\{"maxMissing":7\}\}$/);
});
