// Puts a constraint of the host's schema into words. Constraints are named by their keywords in JSON Schema, to which
// standard-schema/issues.ts translates those of Zod, Valibot and ArkType. An operand always comes from the schema.
import { counted, detailFor, listOf, shorten } from '../problems/details.js';

const TYPES = new Map(
  Object.entries({
    string: 'a string',
    number: 'a number',
    integer: 'a whole number',
    int: 'a whole number',
    bigint: 'a whole number',
    boolean: 'true or false',
    object: 'an object',
    array: 'an array',
    record: 'an object',
    tuple: 'an array',
    null: 'null',
    date: 'a date',
  }),
);

const EXAMPLES = new Map(
  Object.entries({
    date: '2026-01-15',
    time: '09:30:00Z',
    'date-time': '2026-01-15T09:30:00Z',
    datetime: '2026-01-15T09:30:00Z',
    iso_timestamp: '2026-01-15T09:30:00Z',
    iso_date: '2026-01-15',
    duration: 'P1DT2H',
  }),
);

type Words = (operand: unknown) => string | undefined;

const limited =
  (bound: string, noun: string): Words =>
  (count) =>
    `takes ${bound} ${counted(Number(count), noun)}`;

const bounded =
  (ofNumbers: string, ofTimes: string): Words =>
  (limit) =>
    limit instanceof Date ? `must be ${ofTimes} ${limit.toJSON()}` : `must be ${ofNumbers} ${limit}`;

function typeWords(types: unknown): string {
  const words = [types].flat().map((type) => TYPES.get(String(type)));
  return words.includes(undefined) ? 'has the wrong type' : `takes ${words.join(' or ')}`;
}

function formatWords(format: unknown): string {
  const example = EXAMPLES.get(String(format));
  return `must have the format ${listOf([format], 'or')}${example ? `, such as ${example}` : ''}`;
}

const notAllowed: Words = () => 'is not allowed; leave it out';
const dependent: Words = () => 'is required, given the other members of its object';
const tooManyItems: Words = () => 'has more items than the schema allows';

const WORDS = new Map(
  Object.entries<Words>({
    type: typeWords,
    required: () => detailFor('required'),
    dependentRequired: dependent,
    dependencies: dependent,
    enum: (values) =>
      `takes ${(values as unknown[]).length > 1 ? 'one of' : 'only'} ${listOf(values as unknown[], 'or')}`,
    const: (value) => `takes only ${listOf([value], 'or')}`,
    minimum: bounded('at least', 'no earlier than'),
    maximum: bounded('at most', 'no later than'),
    exclusiveMinimum: bounded('greater than', 'later than'),
    exclusiveMaximum: bounded('less than', 'earlier than'),
    formatMinimum: (limit) => `must be no earlier than ${limit}`,
    formatMaximum: (limit) => `must be no later than ${limit}`,
    formatExclusiveMinimum: (limit) => `must be later than ${limit}`,
    formatExclusiveMaximum: (limit) => `must be earlier than ${limit}`,
    multipleOf: (step) => `must be a multiple of ${step}`,
    minLength: limited('at least', 'character'),
    maxLength: limited('at most', 'character'),
    minItems: limited('at least', 'item'),
    maxItems: limited('at most', 'item'),
    minProperties: limited('at least', 'member'),
    maxProperties: limited('at most', 'member'),
    pattern: (pattern) => (pattern ? shorten(`must match the pattern ${pattern}`) : "must match the schema's pattern"),
    format: formatWords,
    uniqueItems: () => 'must not have the same item twice',
    contains: () => 'has too few or too many items of a kind that the schema asks for',
    items: tooManyItems,
    additionalItems: tooManyItems,
    unevaluatedItems: tooManyItems,
    additionalProperties: notAllowed,
    unevaluatedProperties: notAllowed,
    'false schema': notAllowed,
    propertyNames: () => 'has a member whose name the schema does not allow',
    anyOf: () => 'must fit one of the forms that the schema allows',
    oneOf: () => 'must fit exactly one of the forms that the schema allows',
    not: () => 'has a form that the schema rules out',

    // JSON Schema has no keywords for these.
    exactLength: limited('exactly', 'character'),
    exactItems: limited('exactly', 'item'),
    starts_with: (text) => `must start with ${listOf([text], 'or')}`,
    ends_with: (text) => `must end with ${listOf([text], 'or')}`,
    includes: (text) => `must include ${listOf([text], 'or')}`,
  }),
);

export function keywordDetail(keyword: string, operand?: unknown): string {
  return WORDS.get(keyword)?.(operand) ?? detailFor('schema');
}

const MAX_ALTERNATIVES = 4;

/** Joins what each form of a union asks of one value, as in "takes a string, or takes null". */
export function unionDetail(details: readonly string[], keyword = 'anyOf'): string {
  const distinct = [...new Set(details)];
  return distinct.length > 0 && distinct.length <= MAX_ALTERNATIVES ? distinct.join(', or ') : keywordDetail(keyword);
}
