import { findDefinition, type ProblemCode, type ProblemDefinition } from '../../problems/catalog.js';
import { MAX_INPUT_ERRORS } from '../../problems/problem.js';
import { DELAY_STATUSES } from '../../problems/render.js';
import type { DescribedApi } from '../described-api.js';
import { correlationId, delaySeconds, text } from '../headers.js';
import { type NamedSchemas, openObject, pascalCase, type Reference, type Schema } from './named.js';

const WITH_INPUT_ERRORS: readonly string[] = ['etl_invalid_json', 'etl_invalid_record'] satisfies ProblemCode[];

export const isHostProblem = ({ errorCode }: ProblemDefinition): boolean => findDefinition(errorCode) === undefined;
export const codeMemberOf = ({ codeMember }: ProblemDefinition): string => codeMember ?? 'errorCode';

/** The body of one problem. Its code is a constant, which is what lets generated types narrow. */
export function problemSchema(definition: ProblemDefinition, api: DescribedApi, named: NamedSchemas): Reference {
  const { errorCode, type, status, title, detail, retry } = definition;
  const build = (): Schema => {
    const standard = {
      type: { type: 'string', const: type },
      title: text,
      status: { type: 'integer', const: status },
      detail: text,
      instance: { type: 'string', format: 'uri-reference', description: 'The request path without its query.' },
      [codeMemberOf(definition)]: { type: 'string', const: errorCode },
    };
    const isExtended = api.settings.extendedProblems;
    const extended = extendedMembers(status);
    const mayHaveErrors = isHostProblem(definition) || WITH_INPUT_ERRORS.includes(errorCode);
    const showsErrors = (api.isGeneric || isExtended) && mayHaveErrors;
    const optional = {
      ...(api.isGeneric && extended),
      ...(showsErrors && { errors: inputErrors(named), ...receiptMembers(errorCode) }),
      ...extensionMembers(definition),
    };
    const members = openObject({ ...standard, ...(isExtended && extended) }, optional);
    return { title, description: `${detail} Retry class: \`${retry}\`.`, ...members };
  };
  return named.refer(`${pascalCase(errorCode)}Problem`, build, definition);
}

function extendedMembers(status: number): Record<string, Schema> {
  return { correlation_id: correlationId, ...(DELAY_STATUSES.includes(status) && { retry_after: delaySeconds }) };
}

export const inputErrorMembers: Readonly<Record<string, Schema>> = {
  pointer: { type: 'string', description: 'An RFC 6901 pointer into the batch; empty for the body as a whole.' },
  rule: { type: 'string', description: 'The rule that was broken.' },
};

export const errorDetail: Schema = {
  type: 'string',
  description:
    'What to change, for a person to read. It never quotes a value. What an older release stored is given without it.',
};

function receiptMembers(errorCode: string): Record<string, Schema> {
  const when = 'Only with `receipt` or `onInvalid`:';
  const offset = { type: 'integer', minimum: 0, description: `${when} where a syntax error is, in bytes.` };
  return {
    errors_truncated: { type: 'boolean', const: true, description: `${when} there were more than \`errors\` lists.` },
    ...(errorCode === 'etl_invalid_json' && { offset }),
  };
}

export function inputErrors(named: NamedSchemas): Schema {
  const items = named.refer('InputError', () => openObject(inputErrorMembers, { detail: errorDetail }));
  return { type: 'array', maxItems: MAX_INPUT_ERRORS, items };
}

function extensionMembers({ extensions = {} }: ProblemDefinition): Record<string, Schema> {
  // Generators read a bare `object` as an empty one, and some refuse an array without `items`.
  const contents: Record<string, Schema> = { object: { additionalProperties: true }, array: { items: {} } };
  return Object.fromEntries(Object.entries(extensions).map(([name, type]) => [name, { type, ...contents[type] }]));
}

/** The schema of a 404 from the host's own router, which has no code. */
export function hostNotFound(): Schema {
  const properties = { type: text, title: text, status: { type: 'integer', const: 404 } };
  return { type: 'object', required: Object.keys(properties), properties };
}

/** A catalog entry, as `GET /problems/{code}` and `catalog.json` give it. */
export function problemDescription(): Schema {
  return openObject(
    {
      errorCode: text,
      type: { ...text, format: 'uri-reference' },
      status: { type: 'integer', minimum: 400, maximum: 599 },
      title: text,
      detail: text,
      retry: {
        ...text,
        enum: ['fix', 'authenticate', 'backoff', 'conflict', 'never', 'operator'],
        description: 'What a caller should do. Only `backoff` is ever retried by a program.',
      },
    },
    {
      codeMember: { ...text, description: 'The body member that carries the code, where it is not `errorCode`.' },
      extensions: { type: 'object', additionalProperties: text, description: 'The type of each further member.' },
    },
  );
}
