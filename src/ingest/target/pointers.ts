// A target refuses records by pointers such as `/3/email`, which count in the array that it holds. That may differ from
// the request's: the target may have sorted it, and skipped records are missing from it. These functions translate back.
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
 * Makes the pointers of a target's refusal count in `given`, the records in the order in which it got them. `held` is the
 * target's array as it is now. An error about an object that is in none of those records gets an empty pointer.
 */
export function pointIntoGiven(problem: EtlProblem, given: readonly object[], held: readonly object[]): EtlProblem {
  // If the target has changed the array's length, we cannot tell whether an index is from before or after that.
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

/** Makes pointers into a part count in its load, in which `offset` records come before that part. */
export function pointIntoLoad(problem: EtlProblem, offset: number): EtlProblem {
  return withPointers(problem, (pointer) => {
    const [at, rest] = splitPointer(pointer) ?? [];
    return at === undefined ? pointer : `/${offset + at}${rest}`;
  });
}

/**
 * Makes the pointers count in the request's batch. `indexes` has the place there of each record that the target got.
 */
export function pointIntoRequest(problem: EtlProblem, indexes: readonly number[]): EtlProblem {
  // Such a refusal is about other records, which an `around` has passed to a target of its own.
  const areOthers = problem instanceof RefusedRecords;
  return withPointers(problem, (pointer) => {
    const [at, rest] = splitPointer(pointer) ?? [];
    if (at === undefined) return pointer;
    return at < indexes.length && !areOthers ? `/${indexes[at]}${rest}` : '';
  });
}

function withPointers(problem: EtlProblem, change: (pointer: string) => string): EtlProblem {
  const errors = problem.errors.map((error): InputError => ({ ...error, pointer: change(error.pointer) }));
  const isSame = errors.every(({ pointer }, at) => pointer === problem.errors[at]?.pointer);
  if (isSame && !(problem instanceof RefusedRecords)) return problem;
  return new EtlProblem('etl_invalid_record', { errors, cause: problem.cause });
}

/**
 * Maps each record, and each object within one, to the record's position. An object that several records hold is left
 * out.
 */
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
