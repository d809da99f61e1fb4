import { interleave, median, printTable, ratio } from './figures.js';
import { startChild } from './processes.js';

const NAMES = [
  'JSON.parse',
  'parseJsonArray',
  'lossless-json',
  'json-bigint, strict',
  'JSON.parse, already decoded',
  'parseJsonArray, from a string',
];

export async function benchParse({ rounds }) {
  for (const hasLongNumbers of [false, true]) {
    const parsers = {};
    for (const contender of NAMES) parsers[contender] = await startChild('parser.js', { contender, hasLongNumbers });
    const times = await interleave(NAMES, rounds, (name) => parsers[name].ask('measure'));
    await Promise.all(Object.values(parsers).map((parser) => parser.stop()));
    printTable(
      `Parsing the bytes of 1,000 records${hasLongNumbers ? ', each with a number that a double cannot hold' : ''}`,
      ['Parser', 'ms', '× JSON.parse', '× parseJsonArray'],
      NAMES.map((name) => [
        name,
        median(times[name]).toFixed(2),
        ratio(times[name], times['JSON.parse']),
        ratio(times[name], times.parseJsonArray),
      ]),
    );
  }
}
