import type { InputError } from '../problems/problem.js';

/** The words for each of the library's own rules. A host's schema, transform or target may name other rules. */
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
  schema: 'it does not fit the schema',
  too_long_for_pattern: "the text is too long for the schema's pattern",
  transform: "the server's transform refused it",
  not_json: 'it holds a value that JSON cannot, such as NaN or an invalid date',
  invalid_amount: 'it is not a decimal amount',

  unknown_member: 'the table has no column for this member',
  no_known_member: 'none of its members has a column',
  missing_key: "the table's key needs this member",
  column_generated: 'the table generates this column, so leave the member out',
  column_not_null: 'the column needs a value',
  column_type: "the column's type does not take this value",
  column_range: "the value is outside the column's range",
  column_precision: 'the column would round the value',
  column_length: 'the column takes shorter text',
  column_text: 'the column takes text, and no object or array',
  column_integer: 'the column takes a whole number',
  column_number: 'the column takes a number, such as 1234.5',
  column_boolean: 'the column takes true or false',
  column_uuid: 'the column takes a UUID',
  column_bytes: 'the column takes bytes as \\x and pairs of hex digits',
  column_enum: 'the column takes one of the labels of its enum',
  column_array: 'the column takes an array, whose inner arrays are all of one length',
  column_date_format: 'the column takes a date, such as 2026-01-15',
  column_time_format: 'the column takes a time of day, such as 09:30:00',
  column_timestamp_format: 'the column takes a date and time, such as 2026-01-15T09:30:00Z',
  column_interval_format: 'the column takes a duration, such as P1DT2H or 1 day 02:00:00',
  column_time_zone: 'the column takes this time only with its offset, such as Z or +01:00',
  column_no_time_zone: 'the column takes a time without an offset',
  constraint_check: "it breaks one of the table's checks",
  constraint_unique: 'another row has this value, which must be unique',
  constraint_foreign_key: 'it refers to no row, or changes a value that other rows refer to',
  constraint_exclusion: 'it conflicts with another row',
  row_too_large: 'it is too large for the table or one of its indexes',
};

/** Says what is wrong with one record, such as `/qty: the column takes a whole number (column_integer)`. */
export function describeFault({ pointer, rule }: Partial<InputError>): string {
  if (rule === undefined) return 'the server refused it, and would say why with extendedProblems on';
  const member = pointer?.replace(/^\/\d+/, '');
  const words = Object.hasOwn(ruleWords, rule) ? ruleWords[rule] : "it breaks a rule of the server's owner";
  return `${member ? `${member}: ` : ''}${words} (${rule})`;
}

/** Returns the index of the record that the pointer leads to, such as 3 for `/3/qty`. */
export function recordIndexOf({ pointer }: InputError): number | undefined {
  const digits = /^\/(\d+)(\/|$)/.exec(pointer)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** Replaces the index at the start of a pointer, or adds one: with 1003, `/3/qty` becomes `/1003/qty`. */
export const pointInto = (index: number, pointer: string): string => pointer.replace(/^(\/\d+)?/, `/${index}`);
