import { EtlProblem, type InputError } from '../problems/problem.js';
import { recordsBlamedBy } from '../store/built-in.js';

/** Splits a pointer into the index of a record and the rest. */
export function splitPointer(pointer: string): [index: number, rest: string] | undefined {
  const match = /^\/(0|[1-9]\d*)(\/.*|)$/s.exec(pointer);
  return match ? [Number(match[1]), match[2] as string] : undefined;
}

/**
 * Makes a target's refusal point into the request. `given` is the records as the target got them, `held` its array as
 * it has left it, perhaps sorted, and `indexes` the places of `given` in the request. An error about a record that is no part of the request points to none.
 */
export function pointIntoRequest(
  problem: EtlProblem,
  given: readonly object[],
  held: readonly object[],
  indexes: readonly number[],
): EtlProblem {
  // Once the target has changed the array's length, an index could count from before or after that.
  const blamed = recordsBlamedBy(problem) ?? (held.length === given.length ? held : []);
  let holders: Map<unknown, number> | undefined;

  const errors = problem.errors.map(({ pointer, rule }): InputError => {
    const [at, rest] = splitPointer(pointer) ?? [];
    if (at === undefined) return { pointer: blamed === held ? pointer : '', rule };
    const record = blamed[at];
    if (record !== undefined && record === given[at]) return { pointer: `/${indexes[at]}${rest}`, rule };
    holders ??= findHolders(given);
    const holder = holders.get(record);
    if (holder === undefined) return { pointer: '', rule };
    return { pointer: `/${indexes[holder]}${record === given[holder] ? rest : ''}`, rule };
  });
  const isSame = errors.every(({ pointer }, at) => pointer === problem.errors[at]?.pointer);
  return isSame ? problem : new EtlProblem('etl_invalid_record', { errors, cause: problem.cause });
}

/** For each record and each object within one, the record's position; left out if several records hold it. */
function findHolders(records: readonly object[]): Map<unknown, number> {
  const holders = new Map<unknown, number>(records.map((record, at) => [record, at]));
  const shared = new Set<unknown>();
  for (const [value, at] of holders) {
    for (const inner of Object.values(value as object)) {
      if (typeof inner !== 'object' || inner === null) continue;
      if (!holders.has(inner)) holders.set(inner, at);
      else if (holders.get(inner) !== at) shared.add(inner);
    }
  }
  for (const value of shared) holders.delete(value);
  return holders;
}
