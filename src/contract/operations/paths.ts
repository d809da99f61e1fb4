import type { RouteDefinition, RouteName } from '../../http/routes.js';
import type { ProblemCode, ProblemDefinition } from '../../problems/catalog.js';
import { PROBLEM_MEDIA_TYPE } from '../../problems/render.js';
import { type DescribedApi, hostProblems } from '../described-api.js';
import { always, commonParameters, parameter, text } from '../headers.js';
import { type NamedSchemas, pascalCase } from '../schemas/named.js';
import { hostNotFound, problemDescription } from '../schemas/problem.js';
import { dryRun, processBatch, submitJob } from './batches.js';
import { cancelJob, getJob, listJobs } from './jobs.js';
import { addPart, submitLoad } from './loads.js';
import { type DescribeOperation, jsonResponse } from './operation.js';
import { problemResponses } from './problem-responses.js';

export const SECURITY_SCHEME = 'principal';

const EXAMPLE_JOB_ID = '3f2c8a1e-5b7d-4e9a-a6c4-1d0b9e8f7a65';

/** Any route that asks for a principal and then uses the store can answer with these. */
const commonCodes: readonly ProblemCode[] = [
  'etl_idempotency_principal_required',
  'etl_target_failure',
  'etl_internal_error',
  'etl_target_unavailable',
];

const describeProblem: DescribeOperation = ({ settings, isGeneric }, named) => {
  const code = { ...text, [isGeneric ? 'examples' : 'enum']: [...settings.problems.keys()] };
  return {
    summary: 'Describe a problem code',
    description: 'Gives the catalog entry of a code.',
    option: 'problemDescriptions',
    access: 'public',
    parameters: [parameter('path', 'code', always('The code of a problem.', code))],
    responses: {
      200: jsonResponse('The catalog entry.', named.refer('ProblemDescription', problemDescription)),
      404: {
        description:
          'There is no such code. The host answers, as for any path that it does not know, so the body has this ' +
          'form only where the host uses RFC 9457.',
        content: { [PROBLEM_MEDIA_TYPE]: { schema: named.refer('HostNotFound', hostNotFound) } },
      },
    },
    codes: [],
  };
};

const operations: Record<RouteName, DescribeOperation> = {
  process: processBatch,
  dryRun,
  submitJob,
  addPart,
  submitLoad,
  getJob,
  listJobs,
  cancelJob,
  describeProblem,
};

/** The OpenAPI Paths Object. */
export function pathsOf(api: DescribedApi, named: NamedSchemas): Record<string, Record<string, object>> {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of api.routes) {
    paths[route.path] = { ...paths[route.path], [route.method.toLowerCase()]: operationOf(route, api, named) };
  }
  return paths;
}

function operationOf({ name, path }: RouteDefinition, api: DescribedApi, named: NamedSchemas): object {
  const { summary, description, option, access, parameters, requestBody, responses, codes } = operations[name](
    api,
    named,
  );
  const builtIn = [...codes, ...commonCodes].map((code) => api.settings.problems.get(code) as ProblemDefinition);
  // The host's problems are listed on every route, because its principal resolver may throw them too.
  const problems = access === 'public' ? [] : [...builtIn, ...hostProblems(api)];
  const credentials = { [SECURITY_SCHEME]: [] };
  const isOptional = api.isGeneric && option !== undefined;
  return {
    operationId: api.label ? api.label + pascalCase(name) : name,
    ...(api.label && { tags: [api.settings.name] }),
    summary,
    description: isOptional ? `Optional: a server has this route only with \`${option}\`. ${description}` : description,
    ...(isOptional && { 'x-optional': true }),
    security: { public: [], optional: [credentials, {}], principal: [credentials] }[access],
    parameters: [
      ...parameters,
      ...Object.keys(commonParameters).map((common) => ({ $ref: `#/components/parameters/${common}` })),
    ],
    requestBody,
    responses: { ...responses, ...problemResponses(problems, path.replace('{id}', EXAMPLE_JOB_ID), api, named) },
  };
}
