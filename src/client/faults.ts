import { detailFor } from '../problems/details.js';
import type { InputError } from '../problems/problem.js';

/** Says what is wrong with one record, such as `/sku: takes at most 12 characters (column_length)`. */
export function describeFault({ pointer, rule, detail }: Partial<InputError>): string {
  if (rule === undefined) return 'the server refused it, and would say why with extendedProblems on';
  const member = pointer?.replace(/^\/\d+/, '');
  return `${member ? `${member}:` : 'the record'} ${detail ?? detailFor(rule)} (${rule})`;
}

/** Returns the index of the record that the pointer leads to, such as 3 for `/3/qty`. */
export function recordIndexOf({ pointer }: InputError): number | undefined {
  const digits = /^\/(\d+)(\/|$)/.exec(pointer)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** Replaces the index at the start of an error's pointer, or adds one: with 1003, `/3/qty` becomes `/1003/qty`. */
export function pointInto(index: number, { pointer, rule, detail = detailFor(rule) }: InputError): InputError {
  return { pointer: pointer.replace(/^(\/\d+)?/, `/${index}`), rule, detail };
}
