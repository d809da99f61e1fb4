import { EtlProblem, type InputError } from '../../problems/problem.js';
import { RefusedRecords } from '../../store/refused-records.js';

/** Splits a pointer into the index of a record and the rest. */
export function splitPointer(pointer: string): [index: number, rest: string] | undefined {
  const match = /^\/(0|[1-9]\d*)(\/.*|)$/s.exec(pointer);
  return match ? [Number(match[1]), match[2] as string] : undefined;
}

export function isRefusal(error: unknown): error is EtlProblem {
  return error instanceof EtlProblem && error.errorCode === 'etl_invalid_record';
}

/**
 * Makes a target's refusal point into the records as it was `given` them. `held` is its array as it has left it, perhaps
 * sorted. An error about an object that is no part of those records points to none.
 */
export function pointIntoGiven(problem: EtlProblem, given: readonly object[], held: readonly object[]): EtlProblem {
  // Once the target has changed the array's length, an index could count from before or after that.
  const blamed = problem instanceof RefusedRecords ? problem.records : held.length === given.length ? held : [];
  let holders: Map<unknown, number> | undefined;

  return withPointers(problem, (pointer) => {
    const [at, rest] = splitPointer(pointer) ?? [];
    if (at === undefined) return blamed === held ? pointer : '';
    const record = blamed[at];
    if (record !== undefined && record === given[at]) return pointer;
    holders ??= findHolders(given);
    const holder = holders.get(record);
    return holder === undefined ? '' : `/${holder}${record === given[holder] ? rest : ''}`;
  });
}

/** Makes a refusal of some records of a request point into the request. `indexes` are their places in it. */
export function pointIntoRequest(problem: EtlProblem, indexes: readonly number[]): EtlProblem {
  // These are records that an `around` has passed to a target of its own.
  const areOthers = problem instanceof RefusedRecords;
  return withPointers(problem, (pointer) => {
    const [at, rest] = splitPointer(pointer) ?? [];
    if (at === undefined) return pointer;
    return at < indexes.length && !areOthers ? `/${indexes[at]}${rest}` : '';
  });
}

function withPointers(problem: EtlProblem, change: (pointer: string) => string): EtlProblem {
  const errors = problem.errors.map(({ pointer, rule }): InputError => ({ pointer: change(pointer), rule }));
  const isSame = errors.every(({ pointer }, at) => pointer === problem.errors[at]?.pointer);
  if (isSame && !(problem instanceof RefusedRecords)) return problem;
  return new EtlProblem('etl_invalid_record', { errors, cause: problem.cause });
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
