import { MAX_PARTS } from '../../jobs/loads/plan.js';
import { always, idempotencyKey, parameter, text } from '../headers.js';
import { openObject, type Schema } from '../schemas/named.js';
import { acceptedResponse, batchBody, batchCodes, contentEncoding } from './batches.js';
import { type DescribeOperation, jsonResponse } from './operation.js';

const KEY = 'The key of the load. Each of its parts and its submission have the same one.';
const parameters = [parameter('header', 'Idempotency-Key', always(KEY, idempotencyKey)), contentEncoding];

const maxMissing: Schema = {
  type: 'integer',
  minimum: 0,
  description:
    'If more rows than this would be removed, nothing changes and the job fails. The default is a fifth of the ' +
    "caller's rows, rounded up, and 0 for a snapshot without records.",
};

const load = (): Schema => ({
  type: 'object',
  required: ['parts'],
  properties: {
    parts: { type: 'array', maxItems: MAX_PARTS, items: text, description: 'The `partId` of each part, in order.' },
    snapshot: {
      type: 'object',
      description: "The load is all that the caller has, so the caller's rows that no record names are removed.",
      properties: { maxMissing },
      additionalProperties: false,
    },
  },
  additionalProperties: false,
});

export const addPart: DescribeOperation = (api, named) => ({
  summary: 'Send a part of a load',
  description:
    'Checks a batch as for a job, and keeps it for 24 hours after the last part of its load. It changes nothing until ' +
    'a load lists it. Parts may be sent again, in any order and side by side.',
  option: 'loads',
  access: 'principal',
  parameters,
  requestBody: batchBody(api, named),
  responses: {
    200: jsonResponse(
      'The part is kept, or its key has a job already. The same text always gets the same id.',
      named.refer('AcceptedPart', () => openObject({ partId: text })),
    ),
  },
  codes: [...batchCodes, 'etl_invalid_load', 'etl_load_too_large'],
});

export const submitLoad: DescribeOperation = (_, named) => ({
  summary: 'Submit a load',
  description: 'Makes a job that stores the listed parts in one transaction, exactly once.',
  option: 'loads',
  access: 'principal',
  parameters,
  requestBody: { required: true, content: { 'application/json': { schema: named.refer('Load', load) } } },
  responses: { 202: acceptedResponse(named) },
  codes: [
    'etl_invalid_idempotency_key',
    'etl_invalid_json',
    'etl_payload_too_large',
    'etl_invalid_load',
    'etl_load_part_not_found',
    'etl_snapshot_not_offered',
    'etl_job_submission_in_progress',
    'etl_job_submission_key_reused',
  ],
});
