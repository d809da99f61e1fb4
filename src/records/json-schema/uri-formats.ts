// The formats for addresses, in linear time. The head of formats.ts says why and how they are rewritten.
import { fullFormats } from 'ajv-formats/dist/formats.js';

const isShortUri = fullFormats.uri as (text: string) => boolean;
const SHORT_URL = fullFormats.url as RegExp;

const BROKEN_ESCAPE = /%(?![\da-f]{2})/i;
export const hasValidEscapes = (text: string): boolean => !BROKEN_ESCAPE.test(text);

const SCHEME = '[a-z][a-z\\d+.-]*:';
const USER = "\\w.~!$&'()*+,;=:%\\-";
const PATH = `${USER}@/`;

/** RFC 3986. An authority is spelled like a path, unless its host is in brackets. */
function uriFormat(plain: string, scheme: string, path: string): (text: string) => boolean {
  const bracketed = `${scheme}//?(?:[${USER}]*@)?(\\[[^\\]]*\\])(?::\\d*)?(?:/[${path}]*)?`;
  const pattern = new RegExp(`^(?:${plain}|${bracketed})(?:\\?[${path}?]*)?(?:#[${path}?]*)?$`, 'i');
  return (text) => {
    const match = pattern.exec(text);
    return match !== null && hasValidEscapes(text) && (!match[1] || isShortUri(`a://${match[1]}`));
  };
}

export const isUri = uriFormat(`${SCHEME}[${PATH}]+`, SCHEME, PATH);
export const isUriReference = uriFormat(`[${PATH}"]*`, `(?:${SCHEME})?`, `${PATH}"`);

const TEMPLATE_PART = /[!#-&(-;=?-[\]_a-z~-\uffff]+|\{[+#./;?&=,!@|]?([\w%:*,]+)\}/y;
const VARIABLE = /[\w%]+(?::[1-9]\d{0,3}|\*)?,/y;

/** RFC 6570 */
export function isUriTemplate(text: string): boolean {
  return hasValidEscapes(text) && isRunOf(TEMPLATE_PART, text, ([, list]) => !list || isRunOf(VARIABLE, `${list},`));
}

function isRunOf(part: RegExp, text: string, accepts = (_: RegExpExecArray) => true): boolean {
  for (part.lastIndex = 0; part.lastIndex < text.length; ) {
    const match = part.exec(text);
    if (!match || !accepts(match)) return false;
  }
  return true;
}

const WEB_SCHEME = /^(?:https?|ftp):\/\//iu;
const HOST_AND_PORT = /([a-zA-Z\d.\u00a1-\uffff-]+)(?::\d{2,5})?(?=\/|$)/y;
const LAST_SPACE = /\s\S*$/;

/** A web address with a public host. Any `@` may be the one that ends a user name, so the host is sought after each. */
export function isUrl(text: string): boolean {
  const start = WEB_SCHEME.exec(text)?.[0].length;
  if (start === undefined) return false;
  const firstSpace = text.search(/\s|$/);
  const lastSpace = text.search(LAST_SPACE);
  for (let at = start; at > 0 && at <= firstSpace; at = text.indexOf('@', Math.max(at, start + 1)) + 1) {
    HOST_AND_PORT.lastIndex = at;
    const host = HOST_AND_PORT.exec(text)?.[1];
    if (host && HOST_AND_PORT.lastIndex > lastSpace && isPublicHost(host)) return true;
  }
  return false;
}

const TOP_LEVEL_DOMAIN = /\.[a-zA-Z\u00a1-\uffff]{2,}$/;
const BAD_LABEL = /^[.-]|[.-]{2}|[\ud800-\udbff][\udc00-\udfff]/;

function isPublicHost(host: string): boolean {
  if (/^[\d.]{7,15}$/.test(host)) return SHORT_URL.test(`http://${host}`);
  return TOP_LEVEL_DOMAIN.test(host) && !BAD_LABEL.test(host);
}
