import { anInteger, checkOptions, isObject, rule } from '../internal/options.js';
import { limitRules } from '../json/parse.js';
import { isNamedBy } from '../lint/rules.js';
import type { AuditCheck } from './check.js';

type HeaderValues = Readonly<Record<string, string>>;

export interface AuditOptions {
  /** The URL of the API with its base path, such as `https://example.com/api/etl`. */
  readonly baseUrl: string;
  /** The headers that carry the credentials of a principal. */
  readonly headers: HeaderValues;
  /** The headers of a second principal. Without them, the `owner.*` checks are skipped. */
  readonly otherHeaders?: HeaderValues | undefined;
  /** The JSON text of a small batch that the server accepts. It turns on the `write` checks, and is stored once. */
  readonly write?: string | undefined;
  /** Give the server's byte limit here if it is above the default of 1 MiB. */
  readonly maxPayloadBytes?: number | undefined;
  /** The ids of checks to leave out, or the names of groups such as `job`. */
  readonly skip?: readonly string[] | undefined;
  /** The time limit of each request. The default is 10,000. */
  readonly timeoutMs?: number | undefined;
}

function isBaseUrl(text: unknown): boolean {
  if (typeof text !== 'string' || !URL.canParse(text)) return false;
  const { protocol, username, password, search, hash } = new URL(text);
  return /^https?:$/.test(protocol) && !(username || password || search || hash);
}

// Headers are checked here, because `fetch` would quote a bad value, which is a credential, in its error.
const isHeader = ([name, value]: [string, unknown]): boolean =>
  /^[\w!#$%&'*+.^`|~-]+$/.test(name) && typeof value === 'string' && /^[\t -~]*$/.test(value);

const someHeaders = rule(
  'an object of one or more headers in ASCII',
  (headers) => isObject(headers) && Object.keys(headers).length > 0 && Object.entries(headers).every(isHeader),
);

function isBatchText(text: unknown): boolean {
  try {
    const records: unknown = JSON.parse(text as string);
    return typeof text === 'string' && Array.isArray(records) && records.length > 0 && records.every(isObject);
  } catch {
    return false;
  }
}

export function checkAuditOptions(options: AuditOptions, checks: readonly AuditCheck[]): void {
  const isKnown = (name: string): boolean => checks.some(({ id }) => isNamedBy(id, name));
  const rules = {
    baseUrl: rule('an http or https URL without credentials, query or fragment', isBaseUrl),
    headers: someHeaders,
    otherHeaders: someHeaders,
    write: rule('the JSON text of an array of one or more records', isBatchText),
    maxPayloadBytes: limitRules.maxPayloadBytes,
    skip: rule('a list of check ids or groups', (names) => Array.isArray(names) && names.every(isKnown)),
    timeoutMs: anInteger(1, 600_000),
  };
  checkOptions('auditServer', options, rules, ['baseUrl', 'headers']);

  const [own, other] = [options.headers, options.otherHeaders].map((headers) => [...new Headers(headers)].join('\n'));
  if (own === other) throw new TypeError('auditServer: option "otherHeaders" must be those of another principal');
}
