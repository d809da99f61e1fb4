import { jobStatuses } from '../../store/job-status.js';
import { jobFailureCodes } from '../catalog-data.js';
import { type DescribedApi, hostProblems } from '../described-api.js';
import { type NamedSchemas, openObject, type Reference, type Schema } from './named.js';
import { inputErrors } from './problem.js';
import { outcomeMembers } from './receipt.js';

export const pageSize = { type: 'integer', minimum: 1, maximum: 100, default: 50 } as const;

export const jobId: Schema = {
  type: 'string',
  format: 'uuid',
  pattern: '^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$',
};

const time: Schema = {
  type: 'string',
  format: 'date-time',
  pattern: '^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\\.[0-9]+)?Z$',
};

export function jobStatus(named: NamedSchemas): Reference {
  return named.refer('JobStatus', () => ({ type: 'string', enum: jobStatuses }));
}

export function acceptedJob(named: NamedSchemas): Reference {
  const statusUrl = { type: 'string', format: 'uri-reference', description: 'The same as the Location header.' };
  return named.refer('AcceptedJob', () => openObject({ jobRecordId: jobId, jobStatus: jobStatus(named), statusUrl }));
}

const missing: Schema = {
  type: 'integer',
  minimum: 0,
  description:
    'Only with `receipt`, after `etl_snapshot_too_many_missing`: how many rows the snapshot would have removed.',
};

const outcomeOnlyOnSuccess: Schema = {
  dependentRequired: { result: ['rejected'] },
  dependentSchemas: { rejected: { properties: { jobStatus: { const: 'SUCCEEDED' } } } },
};

export function job(api: DescribedApi, named: NamedSchemas): Reference {
  const codes = [...jobFailureCodes, ...hostProblems(api).map(({ errorCode }) => errorCode)];
  const failureCode = {
    type: 'string',
    description: 'Why the job failed. It is there exactly when the status is FAILED.',
    // For any server the list is open, since a host's target may fail with codes of its own.
    [api.isGeneric ? 'examples' : 'enum']: [...new Set(codes)],
  };
  const attemptCount = { type: 'integer', minimum: 0 };
  const showsErrors = api.isGeneric || api.settings.extendedProblems;
  return named.refer('Job', () => ({
    ...openObject(
      { jobRecordId: jobId, jobStatus: jobStatus(named), attemptCount, createdAt: time, updatedAt: time },
      { failureCode, missing, ...outcomeMembers(api, named), ...(showsErrors && { errors: failureErrors(named) }) },
    ),
    if: { properties: { jobStatus: { const: 'FAILED' } } },
    // biome-ignore lint/suspicious/noThenProperty: it is the JSON Schema keyword, and no function
    then: { required: ['failureCode'], properties: { failureCode: true } },
    else: { properties: { failureCode: false, ...(showsErrors && { errors: false }) } },
    ...outcomeOnlyOnSuccess,
  }));
}

function failureErrors(named: NamedSchemas): Schema {
  const description = 'Only with `receipt`, for a FAILED job: the records at fault. It is empty if there were none.';
  return { ...inputErrors(named), description };
}

export function jobPage(api: DescribedApi, named: NamedSchemas): Reference {
  return named.refer('JobPage', () =>
    openObject(
      { jobs: { type: 'array', maxItems: pageSize.maximum, items: job(api, named) } },
      { nextCursor: { type: 'string', description: 'The `cursor` of the next page, if there is one.' } },
    ),
  );
}
