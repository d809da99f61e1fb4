import { isIPv4, isIPv6 } from 'node:net';

const FOUR_NUMBERS = /(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)(:\d{2,5})?/g;
const HEX_GROUPS = /(?<![\w:])(?:[\da-f]{0,4}:){2,7}[\da-f]{1,4}(?![\w:])/gi;
const PRIVATE_IPV4 = /^(?:10|127|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01]))\./;
const VERSION_WORD =
  /\b(?:v|ver|versions?|releases?|build|firmware|sdk|app|upgraded?|update|section|clause|rule|oid)\b|§/gi;
const NETWORK_WORD = /\b(?:ip|address|host|connect\w*|reach\w*|dial|tcp|upstream|peer|node|dns|econn\w+)\b|\/\//gi;

const OTHER_ADDRESSES: readonly RegExp[] = [
  // Names that only an inner network resolves. A dotted code such as "error.internal" has no digit, hyphen or port.
  /\.svc\.cluster\.local\b|\.(?:rds|cache|compute)\.amazonaws\.com\b|\blocalhost:\d/i,
  /(?:[\d-][a-z\d]{0,63}|\/\/[\w.-]{1,200}|\b(?:db|database|redis|postgres))(?:\.[a-z\d-]{1,63}){0,5}\.(?:internal|local|lan|corp)(?![\w-]|\.\w)/i,
  /\w\.(?:internal|local|lan|corp):\d{2,5}\b/i,
  /\b(?:ECONNREFUSED|ECONNRESET|ETIMEDOUT|EHOSTUNREACH|dial tcp) [\w.-]{1,200}:\d|\bgetaddrinfo E\w{1,20} \w/,
  // A host with the port of a database, a cache or a broker
  /(?<![\w:.-])[a-z][\w.-]{0,200}:(?:1433|1521|3306|5432|5672|6379|6432|9042|9092|9200|11211|27017)(?![\w:-])/i,
  /\b0x(?:0000)?[\da-f]{12}\b|\bat 0x[\da-f]{8,16}\b/i,
];

/** Whether a text names a machine or a place in memory. Public host names, as in a link to a manual, do not count. */
export function holdsAddress(text: string, memberName: string): boolean {
  for (const { 0: found, 1: port, index } of text.matchAll(FOUR_NUMBERS)) {
    const before = `${memberName.replace(/_|(?=[A-Z])/g, ' ')} ${text.slice(Math.max(0, index - 40), index)}`;
    if (isIPv4(found.split(':')[0] as string) && (port || !readsAsVersion(found, before))) return true;
  }
  for (const [found] of text.matchAll(HEX_GROUPS)) {
    if (isIPv6(found) && /\d/.test(found)) return true;
  }
  return OTHER_ADDRESSES.some((pattern) => pattern.test(text));
}

/** Tells `1.2.3.4` the version from the address by the nearest word that hints at one, or else by the numbers' size. */
function readsAsVersion(numbers: string, before: string): boolean {
  const lastIndexOf = (words: RegExp): number => [...before.matchAll(words)].at(-1)?.index ?? -1;
  const [version, network] = [lastIndexOf(VERSION_WORD), lastIndexOf(NETWORK_WORD)];
  if (version !== network) return version > network;
  return !PRIVATE_IPV4.test(numbers) && numbers.split('.').every((part) => Number(part) < 32);
}
