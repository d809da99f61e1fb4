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

export interface ProblemSpec {
  readonly errorCode: string;
  readonly status: number;
  readonly title: string;
  readonly detail: string;
  /** Default: `typePrefix` and the code with hyphens. */
  readonly type?: string;
  /** Default: by status. */
  readonly retry?: RetryClass;
  readonly extensions?: Readonly<Record<string, ExtensionType>>;
}

export interface CatalogOptions<Specs extends readonly ProblemSpec[]> {
  readonly typePrefix: string;
  readonly problems: Specs;
  /** Default `errorCode`. */
  readonly codeMember?: 'errorCode' | 'code';
  /** A relative `type` resolves differently under each request path, so RFC 9457 §3.1.1 advises against it. */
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

export interface OwnCatalog<Spec extends ProblemSpec = ProblemSpec> {
  /** The definitions in the form of `catalog.json`, so `JSON.stringify(catalog)` is a file that can be linted. */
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

/** Declares a team's own problems, for targets, transforms and principal resolvers to throw. */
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
  const caller = `defineCatalog (${spec?.errorCode})`;
  checkOptions(caller, spec, specRules, ['errorCode', 'status', 'title', 'detail']);
  const { errorCode, status, title, detail, extensions, retry = retryClassOf(status) } = spec;
  const type = spec.type ?? options.typePrefix + errorCode.replaceAll('_', '-');
  if (!ABSOLUTE_URI.test(type) && !options.allowRelativeType) {
    throw new TypeError(`${caller}: the type "${type}" is relative; make it absolute or set "allowRelativeType"`);
  }
  for (const [name, valueType] of Object.entries(extensions ?? {})) {
    if (STANDARD_MEMBERS.test(name) || name === 'toJSON' || !/^[a-z]\w*$/i.test(name)) {
      throw new TypeError(`${caller}: "${name}" cannot be the name of an extension`);
    }
    if (!Object.hasOwn(fitsType, valueType)) {
      throw new TypeError(`${caller}: extension "${name}" must be one of ${Object.keys(fitsType).join(', ')}`);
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
