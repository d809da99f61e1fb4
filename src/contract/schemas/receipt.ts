import type { DescribedApi } from '../described-api.js';
import { parameter, sometimes, text } from '../headers.js';
import { type NamedSchemas, openObject, type Reference, type Schema } from './named.js';
import { errorDetail, inputErrorMembers } from './problem.js';

export const receiptParameter = (description: string): object =>
  parameter('query', 'receipt', sometimes(description, { type: 'boolean' }));

export const onInvalidParameter = (description: string): object =>
  parameter('query', 'onInvalid', sometimes(description, { ...text, enum: ['skip'] }));

export function receipt(api: DescribedApi, named: NamedSchemas): Reference {
  return named.refer('Receipt', () => {
    const { rejected, result } = outcomeMembers(api, named);
    const ids = { type: 'array', items: text, description: 'Those of the accepted records, in order.' };
    return { description: 'What became of a batch.', ...openObject({ ids, rejected }, { result }) };
  });
}

/** These members are in the receipt of a batch, and in the status of a job that has succeeded. */
export function outcomeMembers(api: DescribedApi, named: NamedSchemas): Record<'rejected' | 'result', Schema> {
  return {
    rejected: { type: 'array', items: rejection(api, named), description: 'The skipped records, in order.' },
    result: { type: 'object', additionalProperties: true, description: 'The receipt of the target, if it gave one.' },
  };
}

function rejection({ settings, isGeneric }: DescribedApi, named: NamedSchemas): Reference {
  const index = { type: 'integer', minimum: 0, description: 'The place of the record in the request, from 0.' };
  const isExtended = settings.extendedProblems;
  const optional = isGeneric || isExtended ? { ...inputErrorMembers, detail: errorDetail } : {};
  return named.refer('Rejection', () => openObject({ index, ...(isExtended && inputErrorMembers) }, optional));
}
