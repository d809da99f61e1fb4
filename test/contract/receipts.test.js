import { Ajv2020 } from 'ajv/dist/2020.js';
import { receipt } from 'etl-contract';
import { contractFiles } from 'etl-contract/contract';
import createClient from 'openapi-fetch';
import { expect, test } from 'vitest';
import { shippedContract, watchResponses } from '../support/openapi.js';
import { newKey, serve, times } from '../support/serve.js';
import { typeErrors } from './openapi-tools.js';

const files = contractFiles();
const fits = (name, value) => new Ajv2020({ strict: true }).validate(files[`schemas/v1/${name}.json`], value);
const target = (records) => receipt({ fresh: records.length });

test.each([false, true])(
  'answers fit the documents and schemas, with extendedProblems %s',
  async (extendedProblems) => {
    const server = await serve({ target, extendedProblems });
    watchResponses(server);
    const post = async (path, body, key = newKey()) => (await server.post(path, body, { key })).json;
    const mixed = [{ id: 'a' }, {}];
    const tooMany = times(21, () => ({}));

    const { jobRecordId } = await post('/jobs?onInvalid=skip', mixed);
    server.startWorker();
    const plainJob = await server.waitFor(jobRecordId, 'SUCCEEDED');
    const job = await server.job(`${jobRecordId}?receipt=true`);
    expect(job).toMatchObject({ rejected: [{ index: 1 }], result: { fresh: 1 } });
    const key = newKey();

    for (const [name, body, alteration] of [
      ['receipt', await post('/process?onInvalid=skip', mixed, key), { rejected: [{ index: -1 }] }],
      ['receipt', await post('/process?receipt=true', []), { ids: undefined }],
      ['receipt-job', job, { jobStatus: 'PENDING' }],
      ['receipt-problem', await post('/process?receipt=true', [], key), { status: 409 }],
      ['receipt-problem', await post('/process?receipt=true', '[x'), { offset: -1 }],
      ['receipt-problem', await post('/process?receipt=true', tooMany), { errors_truncated: 'yes' }],
      ['job', plainJob, { errors: [] }],
      ['problem', await post('/process', '[x'), { offset: 0.5 }],
      ['problem', await post('/process', tooMany), { errors_truncated: false }],
    ]) {
      expect([name, fits(name, body), fits(name, { ...body, ...alteration })]).toEqual([name, true, false]);
    }
  },
);

test('a client of openapi-fetch gets a receipt, and types for it', async () => {
  const { origin } = await serve({ target });
  const client = createClient({ baseUrl: origin, headers: { 'x-tenant': 'a' } });
  const { data } = await client.POST('/api/etl/process', { params: { query: { receipt: true } }, body: [{ id: 'a' }] });
  expect(data).toEqual({ ids: ['a'], rejected: [], result: { fresh: 1 } });

  const source = `
    import createClient from 'openapi-fetch';
    import type { paths } from './api';
    export async function send(): Promise<void> {
      const client = createClient<paths>();
      const { data } = await client.POST('/api/etl/process', { params: { query: { receipt: true } }, body: [] });
      if (typeof data === 'object') [data.rejected[0].index satisfies number, data.ids satisfies number[]];
    }`;
  expect(await typeErrors(shippedContract.document, source)).toEqual([
    expect.stringContaining("Type 'string[]' does not satisfy"),
  ]);
});
