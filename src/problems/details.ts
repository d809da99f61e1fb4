// The `detail` of an input error tells a customer what to change. It is a predicate about the value that the pointer leads
// to, such as "takes at most 12 characters". It is made only from the rule and the host's schema or table, and never from the
// request. The details that are the same for every API stand here, and the others are made where their rule is checked.

const DETAILS = new Map(
  Object.entries({
    empty_body: 'is empty, and must be a JSON array',
    incomplete_body: 'broke off during the upload; send it again',
    unsupported_encoding: 'must have no Content-Encoding, or one of gzip, deflate and br',
    undecodable: 'is not compressed as its Content-Encoding says',
    trailing_bytes: 'must end where its compressed data ends',
    content_type: 'needs the Content-Type application/json, since the request has an Origin',
    not_utf8: 'must be encoded in UTF-8',
    not_an_array: 'must be a JSON array of records, even for a single record',
    syntax: 'is not valid JSON',
    too_deep: 'must not be nested more than 128 deep',
    duplicate_member: 'is in its object twice',
    record_too_large: 'is larger than a batch may be',

    not_an_object: 'must be a JSON object',
    name_collision: 'has a name that differs from another only in case',
    nul_character: 'must not hold the character U+0000',
    unpaired_surrogate: 'must not hold half of a surrogate pair',
    number_too_large: 'takes a number of at most 1,000 characters, with an exponent from -1000 to 1000',
    prototype_member: 'must not have a __proto__ or constructor.prototype member',

    required: 'is required',
    schema: 'does not fit the schema',
    too_long_for_pattern: "has a text that is too long for the schema's pattern",
    transform: "was refused by the server's transform",
    not_json: 'gives a value that JSON cannot hold, such as NaN or an invalid date',
    invalid_amount: 'takes a decimal amount of at most 38 digits, such as 1234.50',
  }),
);

/** The detail of an error that has none of its own. */
export const detailFor = (rule: string): string => DETAILS.get(rule) ?? 'breaks a rule of this API';

/** A detail is repeated for each rejected record, so a list in it is cut at about this many characters. */
const MAX_LIST_LENGTH = 300;

export const shorten = (text: string): string =>
  text.length > MAX_LIST_LENGTH ? `${text.slice(0, MAX_LIST_LENGTH).toWellFormed()}...` : text;

/** Prints names or labels of the host as `"a", "b" or "c"`. A list that is too long ends as `"a", "b" or 98 more`. */
export function listOf(items: readonly unknown[], word: 'and' | 'or'): string {
  const shown: string[] = [];
  let length = 0;
  for (const item of items) {
    const text = typeof item === 'bigint' ? String(item) : (JSON.stringify(item) ?? 'no value');
    length += text.length + ', '.length;
    if (length > MAX_LIST_LENGTH && shown.length > 0) break;
    shown.push(shorten(text));
  }
  const last = shown.length < items.length ? `${items.length - shown.length} more` : (shown.pop() ?? 'nothing');
  return shown.length === 0 ? last : `${shown.join(', ')} ${word} ${last}`;
}

/** Prints a count with its noun, such as `1 digit` or `12 digits`. */
export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;
