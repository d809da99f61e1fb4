import type { RouteDefinition, RouteName } from '../http/routes.js';
import type { ProblemCode, ProblemDefinition } from '../problems/catalog.js';
import { PROBLEM_MEDIA_TYPE } from '../problems/render.js';
import { always, commonParameters, parameter, text } from './headers.js';
import { processBatch, submitJob } from './intake-operations.js';
import { cancelJob, getJob, listJobs } from './job-operations.js';
import { type NamedSchemas, pascalCase } from './named-schemas.js';
import { type DescribeOperation, jsonResponse } from './operation.js';
import { problemResponses } from './problem-responses.js';
import { hostNotFound, problemDescription } from './problem-schemas.js';
import { ownProblems, type Subject } from './subject.js';

export const SECURITY_SCHEME = 'principal';

const EXAMPLE_JOB_ID = '3f2c8a1e-5b7d-4e9a-a6c4-1d0b9e8f7a65';

/** Any route that asks who is calling and then uses the store can end in these. */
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
  submitJob,
  getJob,
  listJobs,
  cancelJob,
  describeProblem,
};

/** The OpenAPI Paths Object. */
export function pathsOf(subject: Subject, named: NamedSchemas): Record<string, Record<string, object>> {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of subject.routes) {
    paths[route.path] = { ...paths[route.path], [route.method.toLowerCase()]: operationOf(route, subject, named) };
  }
  return paths;
}

function operationOf({ name, path }: RouteDefinition, subject: Subject, named: NamedSchemas): object {
  const { summary, description, option, access, parameters, requestBody, responses, codes } = operations[name](
    subject,
    named,
  );
  const builtIn = [...codes, ...commonCodes].map((code) => subject.settings.problems.get(code) as ProblemDefinition);
  // The principal resolver may throw the owner's problems, so they are not confined to the routes that write.
  const problems = access === 'public' ? [] : [...builtIn, ...ownProblems(subject)];
  const credentials = { [SECURITY_SCHEME]: [] };
  const isOptional = subject.isGeneric && option !== undefined;
  return {
    operationId: subject.label ? subject.label + pascalCase(name) : name,
    ...(subject.label && { tags: [subject.settings.name] }),
    summary,
    description: isOptional ? `Optional: a server has this route only with \`${option}\`. ${description}` : description,
    ...(isOptional && { 'x-optional': true }),
    security: { public: [], optional: [credentials, {}], principal: [credentials] }[access],
    parameters: [
      ...parameters,
      ...Object.keys(commonParameters).map((common) => ({ $ref: `#/components/parameters/${common}` })),
    ],
    requestBody,
    responses: { ...responses, ...problemResponses(problems, path.replace('{id}', EXAMPLE_JOB_ID), subject, named) },
  };
}
