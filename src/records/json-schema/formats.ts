// Some patterns of ajv-formats take more than linear time on a long text, or overflow the stack. These replacements accept
// the same texts. Their patterns repeat only single characters, since V8 keeps a stack entry for each repeat of anything
// longer. A second pattern then looks for the sequences that must not occur.
import type { Format, FormatDefinition } from 'ajv';
import { fullFormats } from 'ajv-formats/dist/formats.js';
import { hasValidEscapes, isUri, isUriReference, isUriTemplate, isUrl } from './uri-formats.js';

type Test = (text: string) => boolean;

const EMAIL = /^[\w!#$%&'*+/=?^`{|}~.-]+@([a-z\d.-]+)$/i;

function isEmail(text: string): boolean {
  const domain = EMAIL.exec(text)?.[1];
  return !!domain?.includes('.') && !/^\.|\.\.|\.@/.test(text) && !/^[.-]|\.-|-\.|[.-]$/.test(domain);
}

/** ajv-formats takes a text of which any one line is Base64. */
function isBase64(text: string): boolean {
  for (const [line] of text.matchAll(/^[A-Za-z\d+/]*={0,2}$/gm)) if (line.length % 4 === 0) return true;
  return false;
}

const isPointer = (shape: RegExp, text: string): boolean => shape.test(text) && !/~(?![01])/.test(text);

/** Unlike ajv-formats, we refuse a longer pattern, since V8 takes up to 170 bytes for each character to parse one. */
const MAX_REGEX_LENGTH = 1_048_576;

/** The original format splits the text at every separator, so a text with more than one is refused before that. */
function withOneSeparator(format: Format): FormatDefinition<string> {
  const original = format as FormatDefinition<string> & { validate: Test };
  return { ...original, validate: (text) => /^[\d-]{10}[t\s][^t\s]*$/i.test(text) && original.validate(text) };
}

export const linearFormats: Readonly<Record<string, Format>> = {
  uri: isUri,
  'uri-reference': isUriReference,
  'uri-template': isUriTemplate,
  url: isUrl,
  email: isEmail,
  byte: isBase64,
  'json-pointer': (text) => isPointer(/^(?:\/|$)/, text),
  'relative-json-pointer': (text) => isPointer(/^(?:0|[1-9]\d*)(?:\/|#?$)/, text),
  'json-pointer-uri-fragment': (text) => isPointer(/^#(?:\/[\w.!$&'()*+,;:=@%~/-]*)?$/, text) && hasValidEscapes(text),
  regex: (text) => text.length <= MAX_REGEX_LENGTH && (fullFormats.regex as Test)(text),
  'date-time': withOneSeparator(fullFormats['date-time']),
  'iso-date-time': withOneSeparator(fullFormats['iso-date-time']),
};
