import { readStorable } from '../../json/parse.js';
import { EtlProblem, type InputError } from '../../problems/problem.js';

const SYNTAX: InputError = { pointer: '', rule: 'syntax' };

/**
 * Finds the texts that no server takes as a record, whatever its schema and id rules. Gives each one's fault by its
 * offset in `texts`, with the pointer that it would have in a batch of its own.
 */
export function findFaults(texts: readonly string[]): Map<number, InputError> {
  const faults = new Map<number, InputError>();
  if (!faultIn(`[${texts.join(',')}]`, texts.length)) return faults;
  for (const [offset, text] of texts.entries()) {
    const fault = faultIn(`[${text}]`, 1);
    if (fault) faults.set(offset, fault);
  }
  return faults;
}

/** The first fault of a batch that should have `count` records. */
export function faultIn(batch: string | Uint8Array, count: number): InputError | undefined {
  try {
    if (typeof batch === 'string' && !batch.isWellFormed()) return { pointer: '', rule: 'not_utf8' };
    const records = readStorable(typeof batch === 'string' ? new TextEncoder().encode(batch) : batch);
    if (records.count !== count) return SYNTAX;
    for (let at = 0; at < count; at++) if (!records.isObject(at)) return { pointer: '', rule: 'not_an_object' };
    return undefined;
  } catch (error) {
    if (!(error instanceof EtlProblem)) throw error;
    return error.errors[0] ?? SYNTAX;
  }
}
