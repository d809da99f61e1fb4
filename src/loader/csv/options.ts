import { anInteger, matching, type OptionRule, rule } from '../../internal/options.js';

export interface CsvOptions {
  /** A label that `TextDecoder` knows, such as `windows-1252`. The default is UTF-8. */
  readonly encoding?: string | undefined;
  /** The character between cells. The default is the comma, semicolon, tab or bar that the header has most often. */
  readonly delimiter?: string | undefined;
  /** How many lines stand above the header. */
  readonly skipLines?: number | undefined;
  /** A cell that stands in the file exactly like this, such as `NULL` or `""`, is `null`, as an empty one always is. */
  readonly nullText?: string | undefined;
  /** The columns whose cells hold JSON, such as a number or an array. Any other cell is a string. */
  readonly jsonColumns?: readonly string[] | undefined;
}

function isEncoding(label: unknown): boolean {
  try {
    return typeof label === 'string' && Boolean(new TextDecoder(label));
  } catch {
    return false;
  }
}

export const csvRules: Readonly<Record<keyof CsvOptions, OptionRule>> = {
  encoding: rule('the name of an encoding, such as windows-1252, utf-16le or shift_jis', isEncoding),
  delimiter: matching(/^[^"\r\n\x80-\uffff]$/, 'one ASCII character that is not a quote or a line break'),
  skipLines: anInteger(0, 1_000_000),
  nullText: rule('a string', (value) => typeof value === 'string'),
  jsonColumns: rule(
    'a list of names',
    (value) => Array.isArray(value) && value.every((each) => typeof each === 'string'),
  ),
};
