// No body here has an object as an element, so not even a faulty server finds a record to store.
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { defaultLimits, highestLimits } from '../../json/parse.js';
import type { ProblemCode } from '../../problems/catalog.js';
import type { Answer, AuditRequest } from '../answer.js';
import { type AuditedServer, POST_ROUTES } from '../audited-server.js';
import { CheckSkipped } from '../check.js';
import { type RunnableCheck, recommended, required } from './define.js';

/** Sends each body to both routes. Its name in `bodies` describes it in a message. */
async function expectRefusals(
  server: AuditedServer,
  code: ProblemCode,
  bodies: Record<string, AuditRequest['body']>,
): Promise<void> {
  for (const route of POST_ROUTES) {
    for (const [name, body] of Object.entries(bodies)) {
      withinByteLimit(await server.post(route, { body, what: `with ${name}` })).expectProblem(code);
    }
  }
}

/** Skips the check if the server's byte limit is too low for the body that the check needs. */
function withinByteLimit(answer: Answer): Answer {
  const size = answer.request.body?.length ?? 0;
  if (size > 64 && answer.is('etl_payload_too_large')) throw new CheckSkipped(`the byte limit is below ${size}`);
  return answer;
}

const zeros = (count: number): string => `[${'0,'.repeat(count - 1)}0]`;

export const bodyChecks: readonly RunnableCheck[] = [
  required('process.empty-batch', 'an empty batch gets 200 and an empty text/plain body', async (server) => {
    const answer = await server.post('/process', { key: undefined, what: 'with []' });
    answer.expectStatus(200).expectMediaType('text/plain');
    answer.expect(answer.text === '', 'an empty body', answer.text);
  }),

  required('body.invalid-json', 'a body that is not one JSON array gets 400', (server) =>
    expectRefusals(server, 'etl_invalid_json', {
      'broken JSON': `[${server.marker}`,
      'no body': '',
      'a string for a body': `"${server.marker}"`,
      'text after the array': '[] []',
    }),
  ),

  required('body.repeated-member', 'a member name that is there twice gets 400', (server) =>
    expectRefusals(server, 'etl_invalid_json', { 'a repeated member': '[[{"a":1,"a":2}]]' }),
  ),

  required('body.invalid-record', 'a record that is not an object gets 422', (server) =>
    expectRefusals(server, 'etl_invalid_record', {
      'a string for a record': `["${server.marker}"]`,
      'null for a record': '[null]',
    }),
  ),

  required('limit.bytes', 'a body over the byte limit gets 413', async (server) => {
    const { maxPayloadBytes } = server.options;
    const size = (maxPayloadBytes ?? defaultLimits.maxPayloadBytes) + 1;
    for (const route of POST_ROUTES) {
      const answer = await server.post(route, { body: `[${' '.repeat(size - 2)}]`, what: `with ${size} bytes` });
      if (answer.status < 300 && maxPayloadBytes === undefined) {
        throw new CheckSkipped('the server takes more than 1 MiB; give its limit (--max-payload-bytes)');
      }
      answer.expectProblem('etl_payload_too_large');
    }
  }),

  required('limit.records', 'a batch over the record limit gets 413', async (server) => {
    for (const route of POST_ROUTES) {
      // A server counts the records before it checks them, so 422 means that the limit is higher.
      let answer: Answer | undefined;
      for (const limit of [defaultLimits.maxBatchRecords, highestLimits.maxBatchRecords]) {
        answer = await server.post(route, { body: zeros(limit + 1), what: `with ${limit + 1} records` });
        if (!withinByteLimit(answer).is('etl_invalid_record')) break;
      }
      answer?.expectProblem('etl_batch_too_large');
    }
  }),

  recommended('body.strict-json', 'bytes that are not UTF-8, and nesting deeper than 128, get 400', (server) =>
    expectRefusals(server, 'etl_invalid_json', {
      'bytes that are not UTF-8': Buffer.from('["\xff"]', 'latin1'),
      'arrays nested 130 deep': '['.repeat(130) + ']'.repeat(130),
    }),
  ),

  recommended('body.byte-order-mark', 'a byte order mark is ignored', async (server) => {
    (await server.post('/process', { body: '\ufeff[]', what: 'with a byte order mark' })).expectStatus(200);
  }),

  recommended('body.compression', 'gzip, deflate and br are decoded', async (server) => {
    for (const [coding, encode] of Object.entries({ gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync })) {
      const headers = { 'content-encoding': coding };
      (await server.post('/process', { body: encode('[]'), headers, what: `in ${coding}` })).expectStatus(200);
    }
  }),

  recommended('body.content-type', 'Content-Type matters only on a request with Origin', async (server) => {
    const form = { 'content-type': 'application/x-www-form-urlencoded' };
    (await server.post('/process', { headers: form, what: 'labelled as a form' })).expectStatus(200);
    const headers = { ...form, origin: new URL(server.baseUrl).origin };
    (await server.post('/process', { headers, what: 'as a form, with Origin' })).expectProblem('etl_invalid_json');
  }),

  recommended('process.accept', 'Accept never causes a 406', async (server) => {
    const headers = { accept: 'application/xml' };
    (await server.post('/process', { headers, what: 'with Accept: application/xml' })).expectStatus(200);
  }),
];
