// Checks and quotes the names and texts that go into SQL where a parameter cannot.
import { type OptionRule, rule } from '../internal/options.js';

/** PostgreSQL would cut a longer name without an error. */
const MAX_NAME_BYTES = 63;

export function isName(value: unknown): value is string {
  return typeof value === 'string' && /^[^\0\p{Cs}]+$/u.test(value) && Buffer.byteLength(value) <= MAX_NAME_BYTES;
}

export const aName: OptionRule = rule(`a name of 1 to ${MAX_NAME_BYTES} bytes`, isName);

export function quote(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** Gives a string constant that means the same whatever `standard_conforming_strings` is set to. */
export function literal(text: string): string {
  return `E'${text.replaceAll('\\', '\\\\').replaceAll("'", "''")}'`;
}
