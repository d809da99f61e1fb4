// One parser. For each message it parses a batch for half a second, and answers with the time for one parse.
import assert from 'node:assert/strict';
import JSONbig from 'json-bigint';
import { parse as parseLossless } from 'lossless-json';
import { parseJsonArray } from '../dist/json.js';
import { ordersJson } from './records.js';

const { contender, kind } = JSON.parse(process.argv[2]);
const orders = ordersJson(1000);
const texts = {
  orders,
  'only ASCII': orders.replace(/[^ -~]/g, 'a'),
  'a long number in each': orders.replaceAll('"customer_id":', '$&1533947986218845'),
};
const bytes = Buffer.from(texts[kind]);
const decoded = bytes.toString();
const strictBig = JSONbig({ strict: true });

const parse = {
  'JSON.parse': () => JSON.parse(bytes.toString()),
  'JSON.parse, already decoded': () => JSON.parse(decoded),
  parseJsonArray: () => parseJsonArray(bytes),
  'parseJsonArray, from a string': () => parseJsonArray(decoded),
  'lossless-json': () => parseLossless(bytes.toString()),
  'json-bigint, strict': () => strictBig.parse(bytes.toString()),
}[contender];

function measure() {
  const startedAt = performance.now();
  let count = 0;
  for (; performance.now() - startedAt < 500; count++) assert.equal(parse().length, 1000);
  process.send((performance.now() - startedAt) / count);
}
process.on('message', measure);
measure();
