// Makes an input error of a validator's issue. The issue's message may quote the value, so it is never read. The detail comes
// from the members in which Zod, Valibot and ArkType repeat the constraint, which the standard itself does not have.
import { detailFor, shorten } from '../../problems/details.js';
import { type InputError, MAX_INPUT_ERRORS, pointerTo } from '../../problems/problem.js';
import { keywordDetail, unionDetail } from '../schema-details.js';
import { valueAt } from '../values.js';

export interface Issue {
  readonly path?: readonly (PropertyKey | { readonly key: unknown })[] | undefined;
  /** The kind of issue is in `code` for Zod and ArkType, and in `type` for Valibot. */
  readonly code?: unknown;
  readonly type?: unknown;
  /** The issues of a union's alternatives: `errors` in Zod and ArkType, and `issues` in Valibot. */
  readonly errors?: unknown;
  readonly issues?: unknown;
  readonly [constraint: string]: unknown;
}

export const stepsOf = ({ path = [] }: Issue): string[] =>
  Array.from(path, (step) => String(typeof step === 'object' ? step.key : step));

export function alternativesOf(issue: Issue): Issue[] {
  const inner = issue.errors ?? issue.issues;
  return Array.isArray(inner) ? inner.flat() : [];
}

/** The kinds of issue that Zod and ArkType give for a member that is missing. Those of Valibot have the `kind` `schema`. */
const OF_MISSING = /^(invalid_(type|value|literal|enum_value|union\w*)|required|discriminant|domain|unit)$/;

export function errorsOf(issue: Issue, vendor: string, record: unknown): InputError[] {
  const kind = issue.code ?? issue.type;
  const rule = typeof kind === 'string' && /^\w{1,64}$/.test(kind) ? kind : 'schema';
  const steps = stepsOf(issue);
  if (rule === 'unrecognized_keys' && Array.isArray(issue.keys)) {
    const detail = keywordDetail('additionalProperties');
    return issue.keys
      .slice(0, MAX_INPUT_ERRORS + 1)
      .map((name) => ({ pointer: pointerTo(...steps, name), rule, detail }));
  }
  const pointer = pointerTo(...steps);
  const detail = WORDS.get(vendor)?.(issue);
  const error = { pointer, rule, detail: detail ?? detailFor('schema') };
  if (valueAt(record, steps) !== undefined) return [error];

  // The request has nothing there. Either that is the fault, or the schema has made the member itself, as in a pipe.
  if (typeof valueAt(record, steps.slice(0, -1)) !== 'object') return [{ ...error, pointer: '' }];
  if (OF_MISSING.test(rule) || issue.kind === 'schema') return [{ pointer, rule, detail: detailFor('required') }];
  const isRefinement = detail === undefined || rule === 'custom';
  return [isRefinement ? error : { ...error, pointer: '' }];
}

type Words = (issue: Issue) => string | undefined;

/** `depth` is the length of the path of an alternative that is about the union's value as a whole. */
function unionWords(issue: Issue, words: Words, depth = 0): string {
  const details = alternativesOf(issue).map((each) => (stepsOf(each).length === depth ? words(each) : undefined));
  return unionDetail(details.includes(undefined) ? [] : (details as string[]));
}

/** The limit of a string, a list, a number or a date. `side` is `min` or `max`. */
function limitWords(side: string, limit: unknown, { origin, type, exact, inclusive }: Issue): string {
  const of = String(origin ?? type);
  const size = of === 'string' ? 'Length' : /^(array|set)$/.test(of) ? 'Items' : undefined;
  if (size) return keywordDetail((exact ? 'exact' : side) + size, limit);
  const keyword = inclusive === false ? `exclusiveM${side.slice(1)}imum` : `${side}imum`;
  return keywordDetail(keyword, of === 'date' ? new Date(Number(limit)) : limit);
}

/** This reads the issues of Zod 4, and those of Zod 3 after each `??`. */
const zodWords: Words = (issue) => {
  const format = issue.format ?? issue.validation;
  switch (issue.code) {
    case 'invalid_type':
      return keywordDetail('type', issue.expected);
    case 'too_small':
      return limitWords('min', issue.minimum, issue);
    case 'too_big':
      return limitWords('max', issue.maximum, issue);
    case 'not_multiple_of':
      return keywordDetail('multipleOf', issue.divisor ?? issue.multipleOf);
    case 'invalid_value':
    case 'invalid_literal':
    case 'invalid_enum_value':
    case 'invalid_union_discriminator':
      return keywordDetail('enum', issue.values ?? issue.options ?? [issue.expected]);
    case 'invalid_union':
      return issue.options ? keywordDetail('enum', issue.options) : unionWords(issue, zodWords);
    case 'invalid_format':
    case 'invalid_string': {
      if (format === 'regex') return keywordDetail('pattern', issue.pattern);
      const text = issue.prefix ?? issue.suffix ?? issue.includes;
      if (text !== undefined) return keywordDetail(String(format), text);
      return typeof format === 'string' ? keywordDetail('format', format) : undefined;
    }
    default: {
      // The host gives a refinement its detail as `{ params: { detail } }`.
      const detail = (issue.params as { detail?: unknown } | undefined)?.detail;
      return typeof detail === 'string' ? detail : undefined;
    }
  }
};

const VALIBOT_KEYWORDS = new Map(
  Object.entries({
    min_value: 'minimum',
    max_value: 'maximum',
    gt_value: 'exclusiveMinimum',
    lt_value: 'exclusiveMaximum',
    multiple_of: 'multipleOf',
    value: 'const',
    values: 'enum',
    regex: 'pattern',
    starts_with: 'starts_with',
    ends_with: 'ends_with',
    includes: 'includes',
  }),
);

const valibotWords: Words = (issue) => {
  const { kind, expected, requirement } = issue;
  const type = String(issue.type);
  if (type === 'union') return unionWords(issue, valibotWords);
  if (type === 'variant' && expected === 'Object') return keywordDetail('type', 'object');
  if (/^(picklist|enum|literal|variant)$/.test(type)) return takes(String(expected).replace(/^\((.*)\)$/s, '$1'));
  if (expected === 'never') return keywordDetail('additionalProperties');
  if (kind === 'schema')
    return type === 'custom' ? undefined : keywordDetail('type', type.replace(/^(loose|strict)_/, ''));
  if (/^(safe_)?integer$/.test(type)) return keywordDetail('type', 'integer');
  if (type === 'non_empty') return 'must not be empty';

  const [isLength, side = 'exact'] = /^(?:(min|max)_)?length$/.exec(type) ?? [];
  if (isLength) return keywordDetail(side + (Array.isArray(issue.input) ? 'Items' : 'Length'), requirement);
  const keyword = VALIBOT_KEYWORDS.get(type);
  if (keyword) return keywordDetail(keyword, requirement);
  return requirement instanceof RegExp || type === 'url' ? keywordDetail('format', type) : undefined;
};

/** For these kinds, ArkType makes `expected` from the schema alone. That of a predicate or a morph is the host's text. */
const ARKTYPE_KINDS = /^(domain|proto|unit|discriminant|pattern|divisor|min|max|before|after|(min|max|exact)Length)$/;

const arkTypeWords: Words = (issue) => {
  const code = String(issue.code);
  if (code === 'undeclared') return keywordDetail('additionalProperties');
  if (code === 'union') return unionWords(issue, arkTypeWords, stepsOf(issue).length);
  if (code === 'intersection') return alternativesOf(issue).map(arkTypeWords).find(Boolean);
  if (!ARKTYPE_KINDS.test(code)) return undefined;
  return shorten(`${code.endsWith('Length') ? 'takes' : 'must be'} ${issue.expected}`);
};

const takes = (choices: string): string => shorten(`takes ${choices.replaceAll('" | "', '" or "')}`);

const WORDS = new Map(Object.entries({ zod: zodWords, valibot: valibotWords, arktype: arkTypeWords }));
