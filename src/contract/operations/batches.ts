import { defaultLimits } from '../../json/parse.js';
import type { DescribedApi } from '../described-api.js';
import { always, idempotencyKey, parameter, sometimes, text, withCommonHeaders } from '../headers.js';
import { batch } from '../schemas/batch.js';
import { acceptedJob } from '../schemas/job.js';
import type { NamedSchemas } from '../schemas/named.js';
import { onInvalidParameter, receipt, receiptParameter } from '../schemas/receipt.js';
import { type DescribeOperation, jsonResponse, type Operation, replayFlag } from './operation.js';

const KEY =
  '16 to 128 of `A-Z a-z 0-9 . _ : -`, in quotes (an RFC 9651 String) or bare. ' +
  'It stands for the exact text of the body, so send the same bytes on every retry.';

const REPLAYED = '`false` if this request committed, and `true` if an earlier one with the same key did.';

export const contentEncoding = parameter('header', 'Content-Encoding', sometimes('`gzip`, `deflate` or `br`.', text));

export const batchCodes: Operation['codes'] = [
  'etl_invalid_idempotency_key',
  'etl_invalid_json',
  'etl_payload_too_large',
  'etl_batch_too_large',
  'etl_invalid_record',
];

export function batchBody(api: DescribedApi, named: NamedSchemas): object {
  const { maxPayloadBytes, maxBatchRecords } = api.isGeneric ? defaultLimits : api.settings;
  const count = (amount: number): string => amount.toLocaleString('en-US');
  return {
    description:
      `One JSON array in UTF-8, of at most ${count(maxBatchRecords)} records and ${count(maxPayloadBytes)} bytes, ` +
      `as sent and as decoded.${api.isGeneric ? ' The owner may set other limits and record rules.' : ''}`,
    required: true,
    ...(!api.isGeneric && { 'x-max-payload-bytes': maxPayloadBytes }),
    content: { 'application/json': { schema: batch(api, named) } },
  };
}

export const processBatch: DescribeOperation = (api, named) => ({
  summary: 'Store a batch',
  description:
    'Checks the whole batch and stores it in one transaction. With an Idempotency-Key it is stored exactly once, ' +
    `however often it is sent.${api.settings.allowAnonymous ? ' Only a request with a key needs credentials.' : ''}`,
  access: api.settings.allowAnonymous ? 'optional' : 'principal',
  parameters: [
    parameter('header', 'Idempotency-Key', sometimes(KEY, idempotencyKey)),
    contentEncoding,
    receiptParameter('Answers with JSON instead of text.'),
    onInvalidParameter('Leaves out the records that would be `etl_invalid_record`, and answers with JSON.'),
  ],
  requestBody: batchBody(api, named),
  responses: {
    200: {
      description:
        'The batch is stored. With `receipt=true` or `onInvalid=skip` the body is JSON. Otherwise it is text, with a ' +
        'line for each record, in order, and no final newline.',
      headers: withCommonHeaders({ 'Idempotency-Replayed': sometimes(`Only with a key. ${REPLAYED}`, replayFlag) }),
      content: {
        'text/plain': {
          schema: { ...text, pattern: '^(Processed: [^\\n]+(\\nProcessed: [^\\n]+)*)?$' },
          example: 'Processed: order-1\nProcessed: order-2',
        },
        'application/json': { schema: receipt(api, named) },
      },
    },
  },
  codes: [...batchCodes, 'etl_idempotency_request_in_progress', 'etl_idempotency_key_reused'],
});

export const dryRun: DescribeOperation = (api, named) => ({
  summary: 'Try a batch without storing it',
  description:
    'Answers as `POST /process?onInvalid=skip` would, and then rolls everything back. The batch is judged against the ' +
    'data as it stands, without the batches of earlier dry runs. An Idempotency-Key is neither read nor taken.',
  option: 'dryRun',
  access: api.settings.allowAnonymous ? 'optional' : 'principal',
  parameters: [contentEncoding],
  requestBody: batchBody(api, named),
  responses: { 200: jsonResponse('What would have become of the batch. Nothing is stored.', receipt(api, named)) },
  codes: ['etl_invalid_json', 'etl_payload_too_large', 'etl_batch_too_large', 'etl_invalid_record'],
});

export function acceptedResponse(named: NamedSchemas): object {
  return jsonResponse('The job is accepted. A replay names the same job, in its current state.', acceptedJob(named), {
    Location: always('Where to read the status of the job.', { ...text, format: 'uri-reference' }),
    'Idempotency-Replayed': always(REPLAYED, replayFlag),
  });
}

export const submitJob: DescribeOperation = (api, named) => ({
  summary: 'Submit a batch as a job',
  description: 'Checks the whole batch and keeps it for a worker, which stores it exactly once.',
  access: 'principal',
  parameters: [
    parameter('header', 'Idempotency-Key', always(KEY, idempotencyKey)),
    contentEncoding,
    onInvalidParameter('The job leaves out the records that would be `etl_invalid_record`.'),
  ],
  requestBody: batchBody(api, named),
  responses: { 202: acceptedResponse(named) },
  codes: [...batchCodes, 'etl_job_submission_in_progress', 'etl_job_submission_key_reused'],
});
