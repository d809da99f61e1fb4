import type { ProblemDefinition } from '../../problems/catalog.js';
import { EtlProblem } from '../../problems/problem.js';
import { DELAY_STATUSES, PROBLEM_MEDIA_TYPE, renderProblem } from '../../problems/render.js';
import type { DescribedApi } from '../described-api.js';
import { always, delaySeconds, type Header, sometimes, text, withCommonHeaders } from '../headers.js';
import type { NamedSchemas, Schema } from '../schemas/named.js';
import { codeMemberOf, isHostProblem, problemSchema } from '../schemas/problem.js';

const EXAMPLE_CORRELATION_ID = '7b1e4c52-90af-4d3b-8c67-2f5a1d9e0b34';

const storedRecordCount = sometimes(
  'With `receipt` or `onInvalid`, on `etl_idempotency_key_reused`: how many records the batch of that key had.',
  { type: 'integer', minimum: 0 },
);

/** The responses of one operation for these problems, by status. `instance` is a path for the examples. */
export function problemResponses(
  definitions: readonly ProblemDefinition[],
  instance: string,
  api: DescribedApi,
  named: NamedSchemas,
): Record<number, object> {
  const rendering = { instance, extended: api.settings.extendedProblems, correlationId: EXAMPLE_CORRELATION_ID };
  const exampleOf = (definition: ProblemDefinition): [string, object] => [
    definition.errorCode,
    { summary: definition.title, value: JSON.parse(renderProblem(new EtlProblem(definition), rendering).body) },
  ];

  const responses: Record<number, object> = {};
  for (const status of new Set(definitions.map((definition) => definition.status))) {
    const group = definitions.filter((definition) => definition.status === status);
    const examples = Object.fromEntries(group.map(exampleOf));
    responses[status] = {
      description: group.map(({ errorCode, title }) => `${title} (\`${errorCode}\`).`).join(' '),
      headers: withCommonHeaders(headersOf(status, group)),
      content: { [PROBLEM_MEDIA_TYPE]: { schema: oneOf(group, api, named), examples } },
    };
  }
  return responses;
}

function headersOf(status: number, group: readonly ProblemDefinition[]): Record<string, Header> {
  const announcesDelay = DELAY_STATUSES.includes(status);
  const retryAfter = (announcesDelay ? always : sometimes)('Whole seconds to wait before a retry.', delaySeconds);
  return {
    ...(status === 401 && { 'WWW-Authenticate': always('How to authenticate.', text) }),
    ...(group.some(({ errorCode }) => errorCode === 'etl_idempotency_key_reused') && {
      'Stored-Record-Count': storedRecordCount,
    }),
    // A host may give any of its own problems a `retryAfter`.
    ...((announcesDelay || group.some(isHostProblem)) && { 'Retry-After': retryAfter }),
  };
}

function oneOf(group: readonly ProblemDefinition[], api: DescribedApi, named: NamedSchemas): Schema {
  const choices = group.map((definition) => problemSchema(definition, api, named));
  if (choices.length === 1) return choices[0] as Schema;
  const [propertyName, ...others] = new Set(group.map(codeMemberOf));
  // A discriminator needs one member that every choice has.
  if (others.length > 0) return { oneOf: choices };
  const mapping = Object.fromEntries(group.map(({ errorCode }, at) => [errorCode, choices[at]?.$ref]));
  return { oneOf: choices, discriminator: { propertyName, mapping } };
}
