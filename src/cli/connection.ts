import { readFileSync } from 'node:fs';
import { Option } from 'commander';
import type { ProcessLike } from './terminal.js';

export const HEADERS_VARIABLE = 'ETL_CONTRACT_HEADERS';

/** The option `--url`. It has no parser, because commander would print a refused URL with any password in it. */
export function urlOption(): Option {
  return new Option(
    '--url <base>',
    'the API with its base path, such as https://example.com/api/etl',
  ).makeOptionMandatory();
}

/** Makes a repeatable option such as `--header`, whose value is for `readHeaders`. */
export function headerOption(flag: string, description: string): Option {
  return new Option(
    `${flag} <line>`,
    `${description}, as 'Name: value' or @file with one to a line; repeatable`,
  ).argParser((line: string, earlier: string[] | undefined) => [...(earlier ?? []), line]);
}

/**
 * Reads headers from the environment variable and from the values of an option, which override it. Its `TypeError`
 * never quotes a line, because the line may hold a token.
 */
export function readHeaders(
  given: readonly string[] = [],
  variable: string,
  { env }: ProcessLike,
): Record<string, string> {
  const texts = given.map((line) => (line.startsWith('@') ? readHeaderFile(line.slice(1)) : line));
  const headers = new Map<string, string>();
  for (const line of [env[variable] ?? '', ...texts].join('\n').split('\n')) {
    if (line.trim() === '') continue;
    const [, name, value = ''] = /^([\w!#$%&'*+.^`|~-]+):([\t -~]*)$/.exec(line.trim()) ?? [];
    if (!name) throw new TypeError(`a header, from an option, its file or ${variable}, is not 'Name: value' in ASCII`);
    headers.set(name.toLowerCase(), value.trim());
  }
  return Object.fromEntries(headers);
}

function readHeaderFile(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (cause) {
    throw new TypeError(`cannot read the header file ${path} (${(cause as NodeJS.ErrnoException).code})`, { cause });
  }
}
