import { interleave, median, printTable, ratio } from './figures.js';
import { startChild } from './processes.js';

/** Each is a parser, and the one whose time it is divided by. */
const PAIRS = [
  ['parseJsonArray', 'JSON.parse'],
  ['parseJsonArray, from a string', 'JSON.parse, already decoded'],
  ['lossless-json', 'parseJsonArray'],
  ['json-bigint, strict', 'parseJsonArray'],
];
const NAMES = [...new Set(PAIRS.flat())];

export async function benchParse({ rounds }) {
  const rows = [];
  for (const kind of ['orders', 'only ASCII', 'a long number in each']) {
    const parsers = {};
    for (const contender of NAMES) parsers[contender] = await startChild('parser.js', { contender, kind });
    const times = await interleave(NAMES, rounds, (name) => parsers[name].ask('measure'));
    await Promise.all(Object.values(parsers).map((parser) => parser.stop()));
    rows.push([kind, median(times.parseJsonArray).toFixed(2), ...PAIRS.map(([a, b]) => ratio(times[a], times[b]))]);
  }
  const head = ['Ours ÷ JSON.parse', 'The same from a string', 'lossless-json ÷ ours', 'json-bigint ÷ ours'];
  printTable('The time to parse the bytes of 1,000 records', ['Records', 'Ours, ms', ...head], rows);
}
