// No body here has an object as an element, so not even a faulty server finds a record to store.
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { defaultLimits, highestLimits } from '../json/parse.js';
import type { ProblemCode } from '../problems/catalog.js';
import type { Answer, Question } from './answer.js';
import { NotJudged } from './check.js';
import { POST_ROUTES, type Probe } from './probe.js';
import { type RunnableCheck, recommended, required } from './runnable-check.js';

/** Sends each body to both routes. The names say what the bodies are. */
async function expectRefusals(
  probe: Probe,
  code: ProblemCode,
  bodies: Record<string, Question['body']>,
): Promise<void> {
  for (const route of POST_ROUTES) {
    for (const [name, body] of Object.entries(bodies)) {
      withinByteLimit(await probe.post(route, { body, what: `with ${name}` })).expectProblem(code);
    }
  }
}

function withinByteLimit(answer: Answer): Answer {
  const size = answer.question.body?.length ?? 0;
  if (size > 64 && answer.is('etl_payload_too_large')) throw new NotJudged(`the byte limit is below ${size}`);
  return answer;
}

const zeros = (count: number): string => `[${'0,'.repeat(count - 1)}0]`;

export const bodyChecks: readonly RunnableCheck[] = [
  required('process.empty-batch', 'an empty batch gets 200 and an empty text/plain body', async (probe) => {
    const answer = await probe.post('/process', { key: undefined, what: 'with []' });
    answer.expectStatus(200).expectMediaType('text/plain');
    answer.expect(answer.text === '', 'an empty body', answer.text);
  }),

  required('body.invalid-json', 'a body that is not one JSON array gets 400', (probe) =>
    expectRefusals(probe, 'etl_invalid_json', {
      'broken JSON': `[${probe.marker}`,
      'no body': '',
      'a string for a body': `"${probe.marker}"`,
      'text after the array': '[] []',
    }),
  ),

  required('body.repeated-member', 'a member name that is there twice gets 400', (probe) =>
    expectRefusals(probe, 'etl_invalid_json', { 'a repeated member': '[[{"a":1,"a":2}]]' }),
  ),

  required('body.invalid-record', 'a record that is not an object gets 422', (probe) =>
    expectRefusals(probe, 'etl_invalid_record', {
      'a string for a record': `["${probe.marker}"]`,
      'null for a record': '[null]',
    }),
  ),

  required('limit.bytes', 'a body over the byte limit gets 413', async (probe) => {
    const { maxPayloadBytes } = probe.options;
    const size = (maxPayloadBytes ?? defaultLimits.maxPayloadBytes) + 1;
    for (const route of POST_ROUTES) {
      const answer = await probe.post(route, { body: `[${' '.repeat(size - 2)}]`, what: `with ${size} bytes` });
      if (answer.status < 300 && maxPayloadBytes === undefined) {
        throw new NotJudged('the server takes more than 1 MiB; give its limit (--max-payload-bytes)');
      }
      answer.expectProblem('etl_payload_too_large');
    }
  }),

  required('limit.records', 'a batch over the record limit gets 413', async (probe) => {
    for (const route of POST_ROUTES) {
      // The count is judged before the records, so 422 means that the limit is higher.
      let answer: Answer | undefined;
      for (const limit of [defaultLimits.maxBatchRecords, highestLimits.maxBatchRecords]) {
        answer = await probe.post(route, { body: zeros(limit + 1), what: `with ${limit + 1} records` });
        if (!withinByteLimit(answer).is('etl_invalid_record')) break;
      }
      answer?.expectProblem('etl_batch_too_large');
    }
  }),

  recommended('body.strict-json', 'bytes that are not UTF-8, and nesting deeper than 128, get 400', (probe) =>
    expectRefusals(probe, 'etl_invalid_json', {
      'bytes that are not UTF-8': Buffer.from('["\xff"]', 'latin1'),
      'arrays nested 130 deep': '['.repeat(130) + ']'.repeat(130),
    }),
  ),

  recommended('body.byte-order-mark', 'a byte order mark is ignored', async (probe) => {
    (await probe.post('/process', { body: '\ufeff[]', what: 'with a byte order mark' })).expectStatus(200);
  }),

  recommended('body.compression', 'gzip, deflate and br are decoded', async (probe) => {
    for (const [coding, encode] of Object.entries({ gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync })) {
      const headers = { 'content-encoding': coding };
      (await probe.post('/process', { body: encode('[]'), headers, what: `in ${coding}` })).expectStatus(200);
    }
  }),

  recommended('body.content-type', 'Content-Type matters only on a request with Origin', async (probe) => {
    const form = { 'content-type': 'application/x-www-form-urlencoded' };
    (await probe.post('/process', { headers: form, what: 'labelled as a form' })).expectStatus(200);
    const headers = { ...form, origin: new URL(probe.baseUrl).origin };
    (await probe.post('/process', { headers, what: 'as a form, with Origin' })).expectProblem('etl_invalid_json');
  }),

  recommended('process.accept', 'Accept never causes a 406', async (probe) => {
    const headers = { accept: 'application/xml' };
    (await probe.post('/process', { headers, what: 'with Accept: application/xml' })).expectStatus(200);
  }),
];
