import { createEtlApi, memoryStore } from 'etl-contract';
import { fetchHandler } from 'etl-contract/fetch';
import { expect, test } from 'vitest';
import { times } from '../support/serve.js';

const text = JSON.stringify(times(900, (n) => ({ id: `r${n}`, pad: String(n).repeat(1200) })));
const bytes = Buffer.from(text);

test.each([bytes.length, bytes.length - 100_000, bytes.length + 100_000, undefined])(
  'a large body arrives whole where its declared length is %s',
  async (length) => {
    let got;
    const target = (_, { json }) => {
      got = json;
    };
    const api = createEtlApi({ name: 'large', store: memoryStore(), target, maxPayloadBytes: 4_000_000 });
    const chunks = times(Math.ceil(bytes.length / 50_000), (n) => bytes.subarray(n * 50_000, (n + 1) * 50_000));
    const headers = length ? { 'content-length': String(length) } : {};
    const init = { method: 'POST', headers, body: ReadableStream.from(chunks), duplex: 'half' };
    const response = await fetchHandler(api, { principal: () => 'a' })(
      new Request('http://localhost/api/etl/process', init),
    );
    expect([response.status, got === text]).toEqual([200, true]);
  },
);
