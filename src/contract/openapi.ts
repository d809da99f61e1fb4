import type { EtlApi } from '../http/create-api.js';
import { aText, checkOptions, isObject, rule } from '../internal/options.js';
import type { DescribedApi } from './described-api.js';
import { commonHeaders, commonParameters } from './headers.js';
import { pathsOf, SECURITY_SCHEME } from './operations/paths.js';
import { NamedSchemas, pascalCase, type Schema } from './schemas/named.js';

type Members = { readonly [member: string]: unknown };

export interface OpenApiOptions {
  /** The title of the document. The default is the API's `name`. */
  readonly title?: string;
  /** The version of your API. The default is `1.0.0`. */
  readonly version?: string;
  /** Where the API is mounted, with your own prefix and without `basePath`. The default is `[{ url: '/' }]`. */
  readonly servers?: readonly ({ readonly url: string } & Members)[];
  /** An OpenAPI Security Scheme Object. The default is the HTTP scheme that `wwwAuthenticate` names. */
  readonly securityScheme?: { readonly type: keyof typeof schemeMembers } & Members;
  /** An OpenAPI License Object, for the document's `info`. */
  readonly license?: { readonly name: string } & Members;
}

/** The document is plain JSON and shares no object with the API, so you may change it. */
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

/** Returns the OpenAPI 3.1 document of one API or several, with their routes, limits, record schemas and problems. */
export function openApiFor(apis: EtlApi | readonly EtlApi[], options: OpenApiOptions = {}): OpenApiDocument {
  const all = [apis].flat();
  if (all.length === 0 || !all.every((api) => Array.isArray(api?.routes))) {
    throw new TypeError('openApiFor: the first argument must come from createEtlApi, or be an array of such');
  }
  checkOptions('openApiFor', options, rules);
  const described = all.map(({ settings, routes }) => ({ settings, routes, isGeneric: false }));
  return documentOf(Array.isArray(apis) ? labelled(described) : described, options);
}

export function documentOf(described: readonly DescribedApi[], options: OpenApiOptions): OpenApiDocument {
  const {
    title = described.map(({ settings }) => settings.name).join(', '),
    version = '1.0.0',
    servers = [{ url: '/' }],
    securityScheme = { type: 'http', scheme: sharedScheme(described) },
    license,
  } = options;
  const schemas = new Map<string, Schema>();
  const paths: Record<string, object> = {};
  for (const api of described) {
    const own = pathsOf(api, new NamedSchemas('#/components/schemas/', api.label, schemas));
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

function labelled(described: readonly DescribedApi[]): DescribedApi[] {
  const labels = new Set<string>();
  return described.map((api) => {
    const wanted = pascalCase(api.settings.name).replace(/^(?![a-z])/i, 'Api');
    let label = wanted;
    for (let count = 2; labels.has(label); count++) label = `${wanted}${count}`;
    labels.add(label);
    return { ...api, label };
  });
}

function sharedScheme(described: readonly DescribedApi[]): string | undefined {
  const schemes = new Set(
    described.map(({ settings }) => settings.wwwAuthenticate.replace(/[ ,].*/, '').toLowerCase()),
  );
  if (schemes.size > 1)
    throw new TypeError('openApiFor: the APIs differ in "wwwAuthenticate"; give a "securityScheme"');
  return [...schemes][0];
}
