import type { EtlApi } from '../http/create-api.js';
import { aText, checkOptions, isObject, rule } from '../internal/options.js';
import { commonHeaders, commonParameters } from './headers.js';
import { NamedSchemas, pascalCase, type Schema } from './named-schemas.js';
import { pathsOf, SECURITY_SCHEME } from './paths.js';
import type { Subject } from './subject.js';

type Members = { readonly [member: string]: unknown };

export interface OpenApiOptions {
  /** Default: the API's `name`. */
  readonly title?: string;
  /** The version of your API. Default `1.0.0`. */
  readonly version?: string;
  /** Where the API is mounted, with the host's prefix and without `basePath`. Default `[{ url: '/' }]`. */
  readonly servers?: readonly ({ readonly url: string } & Members)[];
  /** An OpenAPI Security Scheme Object. Default: the HTTP scheme that `wwwAuthenticate` names. */
  readonly securityScheme?: { readonly type: keyof typeof schemeMembers } & Members;
  /** An OpenAPI License Object. */
  readonly license?: { readonly name: string } & Members;
}

/** Plain JSON that shares nothing with the API, so it is yours to change. */
export interface OpenApiDocument {
  openapi: string;
  info: { title: string; version: string; [member: string]: unknown };
  servers: { url: string; [member: string]: unknown }[];
  paths: Record<string, Record<string, Record<string, unknown>>>;
  components: Record<'schemas' | 'headers' | 'parameters' | 'securitySchemes', Record<string, unknown>>;
}

/** What OpenAPI 3.1 §4.8.27 requires of each type of security scheme. */
const schemeMembers = {
  http: ['scheme'],
  apiKey: ['name', 'in'],
  oauth2: ['flows'],
  openIdConnect: ['openIdConnectUrl'],
  mutualTLS: [],
} as const;

const hasText = (value: unknown, member: string): boolean => isObject(value) && !aText(value[member]);

const rules = {
  title: aText,
  version: aText,
  servers: rule(
    'a non-empty array of { url }',
    (servers) => Array.isArray(servers) && servers.length > 0 && servers.every((server) => hasText(server, 'url')),
  ),
  securityScheme: rule(
    'an OpenAPI security scheme, such as { type: "apiKey", in: "header", name: "X-Api-Key" }',
    (scheme) =>
      isObject(scheme) &&
      Object.entries(schemeMembers).some(
        ([type, needs]) => scheme.type === type && needs.every((name) => scheme[name]),
      ),
  ),
  license: rule('an object with a name', (license) => hasText(license, 'name')),
};

const DESCRIPTION =
  'Retry-safe batch ingestion: a batch with an Idempotency-Key is stored exactly once. A failure is an RFC 9457 ' +
  'problem. Retry only those of the class `backoff`, with the same key and body.';

/** The OpenAPI 3.1 document of one API, or of an array of them: routes, limits, record schemas and problems. */
export function openApiFor(apis: EtlApi | readonly EtlApi[], options: OpenApiOptions = {}): OpenApiDocument {
  const all = [apis].flat();
  if (all.length === 0 || !all.every((api) => Array.isArray(api?.routes))) {
    throw new TypeError('openApiFor: the first argument must come from createEtlApi, or be an array of such');
  }
  checkOptions('openApiFor', options, rules);
  const subjects = all.map(({ settings, routes }) => ({ settings, routes, isGeneric: false }));
  return documentOf(Array.isArray(apis) ? labelled(subjects) : subjects, options);
}

export function documentOf(subjects: readonly Subject[], options: OpenApiOptions): OpenApiDocument {
  const {
    title = subjects.map(({ settings }) => settings.name).join(', '),
    version = '1.0.0',
    servers = [{ url: '/' }],
    securityScheme = { type: 'http', scheme: sharedScheme(subjects) },
    license,
  } = options;
  const schemas = new Map<string, Schema>();
  const paths: Record<string, object> = {};
  for (const subject of subjects) {
    const own = pathsOf(subject, new NamedSchemas('#/components/schemas/', subject.label, schemas));
    const taken = Object.keys(own).find((path) => path in paths);
    if (taken) throw new TypeError(`openApiFor: two APIs have the path ${taken}; give each its own "basePath"`);
    Object.assign(paths, own);
  }
  const document = {
    openapi: '3.1.0',
    info: { title, version, description: DESCRIPTION, license },
    servers,
    paths,
    components: {
      schemas: Object.fromEntries(schemas),
      headers: commonHeaders,
      parameters: commonParameters,
      securitySchemes: { [SECURITY_SCHEME]: securityScheme },
    },
  };
  return JSON.parse(JSON.stringify(document));
}

function labelled(subjects: readonly Subject[]): Subject[] {
  const labels = new Set<string>();
  return subjects.map((subject) => {
    const wanted = pascalCase(subject.settings.name).replace(/^(?![a-z])/i, 'Api');
    let label = wanted;
    for (let count = 2; labels.has(label); count++) label = `${wanted}${count}`;
    labels.add(label);
    return { ...subject, label };
  });
}

function sharedScheme(subjects: readonly Subject[]): string | undefined {
  const schemes = new Set(subjects.map(({ settings }) => settings.wwwAuthenticate.replace(/[ ,].*/, '').toLowerCase()));
  if (schemes.size > 1)
    throw new TypeError('openApiFor: the APIs differ in "wwwAuthenticate"; give a "securityScheme"');
  return [...schemes][0];
}
