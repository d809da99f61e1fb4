import { isJsonObject } from '../../json/exact-number.js';
import { parseJsonArray } from '../../json/parse.js';
import { EtlProblem, type InputError } from '../../problems/problem.js';

const SYNTAX: InputError = { pointer: '', rule: 'syntax' };

/**
 * Finds the texts that no server takes as a record, whatever its schema and id rules. Gives each one's fault by its
 * offset in `texts`, with the pointer that it would have in a batch of its own.
 */
export function findFaults(texts: readonly string[]): Map<number, InputError> {
  const faults = new Map<number, InputError>();
  if (!faultIn(texts)) return faults;
  for (const [offset, text] of texts.entries()) {
    const fault = faultIn([text]);
    if (fault) faults.set(offset, fault);
  }
  return faults;
}

function faultIn(texts: readonly string[]): InputError | undefined {
  try {
    const records = parseJsonArray(`[${texts.join(',')}]`);
    if (records.length !== texts.length) return SYNTAX;
    return records.every(isJsonObject) ? undefined : { pointer: '', rule: 'not_an_object' };
  } catch (error) {
    if (!(error instanceof EtlProblem)) throw error;
    return error.errors[0] ?? SYNTAX;
  }
}
