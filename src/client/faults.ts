import type { InputError } from '../problems/problem.js';

/** The library's own rules. An owner's schema, transform or target may name others. */
const ruleWords: Readonly<Record<string, string>> = {
  syntax: 'it is not valid JSON',
  not_utf8: 'it is not UTF-8',
  too_deep: 'it is nested more than 128 deep',
  duplicate_member: 'this name is there twice',
  record_too_large: 'it is larger than a batch may be',

  not_an_object: 'it is not a JSON object',
  invalid_id:
    'an id is a string of 1 to 256 characters, without control characters or white space at its ends; ' +
    "the server's recordId can name another member, or none",
  name_collision: 'this name differs from another only in case',
  nul_character: 'text cannot hold U+0000',
  unpaired_surrogate: 'text cannot hold half of a surrogate pair',
  number_too_large: 'a number has at most 1,000 characters, and an exponent within ±1,000',
  prototype_member: 'it has a __proto__ or constructor.prototype member',

  required: 'the schema requires this member',
  type: 'the schema asks for another type',
  transform: "the server's transform refused it",
  not_json: 'it holds a value that JSON cannot, such as NaN or an invalid date',
  invalid_amount: 'it is not a decimal amount',

  unknown_member: 'the table has no column for this member',
  missing_key: "the table's key needs this member",
  duplicate_key: 'another record of its batch has the same key',
  column_type: 'the column takes another type of value',
  column_range: "the value is outside the column's range",
  column_precision: 'the column keeps fewer digits',
  column_length: 'the column takes shorter text',
  column_date_format: 'the column takes a date or time in ISO 8601, such as 2026-01-15 or 2026-01-15T09:30:00Z',
  column_time_zone: 'the time zone of the value does not fit the column',
};

/** Says what is wrong with one record, such as `/qty: the column takes a whole number (column_integer)`. */
export function describeFault({ pointer, rule }: Partial<InputError>): string {
  if (rule === undefined) return 'the server refused it, and would say why with extendedProblems on';
  const member = pointer?.replace(/^\/\d+/, '');
  const words = Object.hasOwn(ruleWords, rule) ? ruleWords[rule] : "it breaks a rule of the server's owner";
  return `${member ? `${member}: ` : ''}${words} (${rule})`;
}

/** The index of the record that a pointer into a batch leads to. */
export function recordIndexOf({ pointer }: InputError): number | undefined {
  const digits = /^\/(\d+)(\/|$)/.exec(pointer)?.[1];
  return digits === undefined ? undefined : Number(digits);
}
