// Takes one batch of a given shape and size through the core, and prints what that cost.
import { createEtlApi, memoryStore } from 'etl-contract';
import { fetchHandler } from 'etl-contract/fetch';

const [shape, share] = [process.argv[2], Number(process.argv[3])];
const BYTES = Math.floor(67_000_000 * share);
const COUNT = 100_000 * share;
const each = Math.floor(BYTES / COUNT) - 40;
const pad = 'x'.repeat(each);

/** Written straight into bytes, so that making the body costs little beside parsing it. */
function build(open, count, item, close) {
  const bytes = Buffer.alloc(BYTES + 100);
  let at = bytes.write(open);
  for (let n = 0; n < count; n++) at += bytes.write(n ? `,${item(n)}` : item(n), at);
  return bytes.subarray(0, at + bytes.write(close, at));
}

const body = {
  records: () => build('[', COUNT, (n) => `{"id":"r${n}","v":"${pad}"}`, ']'),
  'records of all different shapes': () => build('[', COUNT, (n) => `{"id":"a","m${n}":"${pad}"}`, ']'),
  'one object of 100,000 members': () => build('[{"id":"a",', COUNT, (n) => `"m${n}":"${pad}"`, '}]'),
  'numbers of 1,000 digits': () =>
    build('[{"id":"é","v":[', BYTES / 1001 - 1, (n) => `1${String(n).padStart(999, '7')}`, ']}]'),
  'numbers of 20 digits': () =>
    build('[{"id":"é","v":[', BYTES / 21 - 1, (n) => `1${String(n).padStart(19, '7')}`, ']}]'),
  'escaped surrogate pairs': () => build('[{"id":"a","v":[', BYTES / 15 - 1, () => '"\\ud83d\\ude00"', ']}]'),
}[shape]();

const limits = { maxPayloadBytes: 67_108_864, maxBatchRecords: 100_000, timeoutMs: 100_000 };
const handle = fetchHandler(createEtlApi({ name: 'a', store: memoryStore(), target() {}, ...limits }), {
  principal: () => 'p',
});
const request = new Request('http://localhost/api/etl/process', {
  method: 'POST',
  body: ReadableStream.from([body]),
  duplex: 'half',
});
const [before, rssBefore] = [process.cpuUsage(), process.memoryUsage.rss()];
const { status } = await handle(request);
const { user, system } = process.cpuUsage(before);
const megabytes = Math.round((process.resourceUsage().maxRSS * 1024 - rssBefore) / 1e6);
console.log(JSON.stringify({ status, cpuMs: Math.round((user + system) / 1000), megabytes }));
