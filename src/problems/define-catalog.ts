import {
  aBoolean,
  anInteger,
  anObject,
  aText,
  checkOptions,
  isObject,
  matching,
  oneOf,
  rule,
} from '../internal/options.js';
import { type ExtensionType, findDefinition, type ProblemDefinition, type RetryClass } from './catalog.js';
import { EtlProblem, type ProblemOptions } from './problem.js';
import { retryClassOf } from './retry.js';

/** One of your own problems, as you give it to `defineCatalog`. */
export interface ProblemSpec {
  /** The code that clients branch on. It has 1 to 128 letters, digits, `_`, `.` or `-`. */
  readonly errorCode: string;
  /** The HTTP status of the response, from 400 to 599. */
  readonly status: number;
  /** A short name of the problem, for people. */
  readonly title: string;
  /** What a person should check. It is the same in every response. */
  readonly detail: string;
  /** The URI that identifies the problem. The default is `typePrefix` and then the code, with `-` for each `_`. */
  readonly type?: string;
  /** What a client should do about the problem. The default follows from the status, as in `retryByStatus`. */
  readonly retry?: RetryClass;
  /** The further members that the body may have, each with its type, such as `{ limit: 'integer' }`. */
  readonly extensions?: Readonly<Record<string, ExtensionType>>;
}

export interface CatalogOptions<Specs extends readonly ProblemSpec[]> {
  /** The start of each problem's `type`, such as `https://example.com/problems/`. */
  readonly typePrefix: string;
  readonly problems: Specs;
  /** The body member that carries the code. The default is `errorCode`. */
  readonly codeMember?: 'errorCode' | 'code';
  /** Allows a relative `type`. RFC 9457 §3.1.1 advises against one, since it resolves differently under each path. */
  readonly allowRelativeType?: boolean;
}

interface ExtensionValues {
  string: string;
  number: number;
  integer: number;
  boolean: boolean;
  array: readonly unknown[];
  object: Readonly<Record<string, unknown>>;
}

type ExtensionsOf<Spec> = Spec extends { extensions: infer Declared extends Record<string, ExtensionType> }
  ? { readonly [Name in keyof Declared]?: ExtensionValues[Declared[Name]] }
  : Record<string, never>;

/** Your own problems. List the catalog in the API's `catalogs` option, and throw what `problem` returns. */
export interface OwnCatalog<Spec extends ProblemSpec = ProblemSpec> {
  /** The definitions have the form of `catalog.json`, so `JSON.stringify(catalog)` is a file that can be linted. */
  readonly problems: readonly ProblemDefinition<Spec['errorCode']>[];
  /** Makes a problem to throw. */
  problem<Code extends Spec['errorCode']>(
    errorCode: Code,
    options?: ProblemOptions<ExtensionsOf<Extract<Spec, { errorCode: Code }>>>,
  ): EtlProblem<Code>;
}

const fitsType: Record<ExtensionType, (value: unknown) => boolean> = {
  string: (value) => typeof value === 'string',
  number: Number.isFinite,
  integer: Number.isInteger,
  boolean: (value) => typeof value === 'boolean',
  array: Array.isArray,
  object: isObject,
};

const STANDARD_MEMBERS = /^(type|title|status|detail|instance|errorCode|code|correlation_id|retry_after|errors)$/;
const ABSOLUTE_URI = /^[a-z][a-z0-9+.-]*:/i;
const uriText = matching(/^[\w\-.~:/?#[\]@!$&'()*+,;=%]+$/, 'a URI reference');

const catalogRules = {
  typePrefix: uriText,
  problems: rule('an array', Array.isArray),
  codeMember: oneOf('errorCode', 'code'),
  allowRelativeType: aBoolean,
};

const specRules = {
  errorCode: matching(/^[\w.-]{1,128}$/, '1 to 128 letters, digits, "_", "." or "-"'),
  status: anInteger(400, 599),
  title: aText,
  detail: aText,
  type: uriText,
  retry: oneOf('fix', 'authenticate', 'backoff', 'conflict', 'never', 'operator'),
  extensions: anObject,
};

/** Declares your own problems, which a target, a transform or a principal resolver can then throw. */
export function defineCatalog<const Specs extends readonly ProblemSpec[]>(
  options: CatalogOptions<Specs>,
): OwnCatalog<Specs[number]> {
  checkOptions('defineCatalog', options, catalogRules, ['typePrefix', 'problems']);
  const byCode = new Map<string, ProblemDefinition>();
  const types = new Set<string>();
  for (const spec of options.problems) {
    const definition = define(spec, options);
    const { errorCode, type } = definition;
    if (byCode.has(errorCode) || findDefinition(errorCode)) {
      throw new TypeError(`defineCatalog: the code "${errorCode}" is already defined`);
    }
    if (types.has(type) || findDefinition(type.split(':').pop()?.replaceAll('-', '_') ?? '')?.type === type) {
      throw new TypeError(`defineCatalog: the type "${type}" is already defined`);
    }
    byCode.set(errorCode, definition);
    types.add(type);
  }

  return {
    problems: Object.freeze([...byCode.values()]),
    problem(errorCode, problemOptions = {}) {
      const definition = byCode.get(errorCode);
      if (!definition) throw new TypeError(`This catalog has no code "${errorCode}"`);
      const declared = Object.entries(definition.extensions ?? {});
      const rules = Object.fromEntries(declared.map(([name, type]) => [name, rule(`of type ${type}`, fitsType[type])]));
      checkOptions(`extensions of ${errorCode}`, problemOptions.extensions ?? {}, rules);
      return new EtlProblem(definition as ProblemDefinition<typeof errorCode>, problemOptions);
    },
  };
}

function define(spec: ProblemSpec, options: CatalogOptions<readonly ProblemSpec[]>): ProblemDefinition {
  const context = `defineCatalog (${spec?.errorCode})`;
  checkOptions(context, spec, specRules, ['errorCode', 'status', 'title', 'detail']);
  const { errorCode, status, title, detail, extensions, retry = retryClassOf(status) } = spec;
  const type = spec.type ?? options.typePrefix + errorCode.replaceAll('_', '-');
  if (!ABSOLUTE_URI.test(type) && !options.allowRelativeType) {
    throw new TypeError(`${context}: the type "${type}" is relative; make it absolute or set "allowRelativeType"`);
  }
  for (const [name, valueType] of Object.entries(extensions ?? {})) {
    if (STANDARD_MEMBERS.test(name) || name === 'toJSON' || !/^[a-z]\w*$/i.test(name)) {
      throw new TypeError(`${context}: "${name}" cannot be the name of an extension`);
    }
    if (!Object.hasOwn(fitsType, valueType)) {
      throw new TypeError(`${context}: extension "${name}" must be one of ${Object.keys(fitsType).join(', ')}`);
    }
  }
  return Object.freeze({
    errorCode,
    type,
    status,
    title,
    detail,
    retry,
    ...(options.codeMember === 'code' && { codeMember: 'code' }),
    ...(extensions && { extensions }),
  });
}
