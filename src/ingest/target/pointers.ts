// A target refuses records by pointers such as `/3/email`, which count in the array that it holds. That may differ from
// the request's: the target may have sorted it, skipped records are missing from it, and a schema or a transform may have
// made other records. These functions translate back.
import type { ArrayText } from '../../json/array-text.js';
import { EtlProblem, type InputError, pointerTo } from '../../problems/problem.js';
import type { Records } from '../../records/forms.js';
import { stepsIn, trace } from '../../records/trace.js';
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
 * Makes the pointers of a target's refusal count in `records`. `given` are the objects that it got for them, in that order,
 * and `held` is its array as it is now. An error about an object that is in none of the records gets an empty pointer.
 */
export function pointIntoGiven(
  problem: EtlProblem,
  records: Records,
  given: readonly object[],
  held: readonly object[],
): EtlProblem {
  // If the target has changed the array's length, we cannot tell whether an index is from before or after that.
  const isOfHeld = !(problem instanceof RefusedRecords) && held.length === given.length;
  const blamed = problem instanceof RefusedRecords ? problem.records : isOfHeld ? held : [];
  let places: Map<unknown, Place> | undefined;
  let untouched: readonly object[] | undefined;

  return withErrors(problem, isOfHeld, (at, error) => {
    const record = blamed[at];
    if (record !== undefined && record === given[at]) return [at, error];
    places ??= findPlaces(given);
    const place = places.get(record);
    if (!place?.parent) return place && [place.position, error];
    const { position } = place;
    // The target has written a part of a record, such as a line of an order, which it may have moved or changed.
    untouched ??= records.takeObjects();
    const pointer = pointerTo(...pathTo(place), ...stepsIn(error.pointer));
    return [position, trace({ ...error, pointer }, given[position], untouched[position])];
  });
}

/**
 * Makes pointers into what a schema or a transform has made lead into what was sent. A pointer of up to `keptDepth` steps
 * does that already. A job has only the records that were made, so it has no `sources`.
 */
export function pointIntoSent(problem: EtlProblem, keptDepth: number, sources?: Sources): EtlProblem {
  if (keptDepth === Infinity || problem instanceof RefusedRecords) return problem;
  const sentRecords = new Map<number, unknown>();
  return withErrors(problem, true, (at, error) => {
    if (stepsIn(error.pointer).length <= keptDepth) return [at, error];
    const index = sources?.indexes[at];
    if (sources?.records.form !== 'objects' || index === undefined) return [at, trace(error)];
    // The record is read again, since a transform may have changed the object that it got.
    if (!sentRecords.has(at)) sentRecords.set(at, sources.sent.select([index]).toValues()[0]);
    return [at, trace(error, sources.records.objects[at], sentRecords.get(at))];
  });
}

interface Sources {
  readonly sent: ArrayText;
  readonly records: Records;
  /** The place in `sent` of each of the `records`. */
  readonly indexes: readonly number[];
}

/** Makes the pointers count in the request's batch. `indexes` has the place there of each record that the target got. */
export function pointIntoRequest(problem: EtlProblem, indexes: readonly number[]): EtlProblem {
  // Such a refusal is about other records, which an `around` has passed to a target of its own.
  const areOthers = problem instanceof RefusedRecords;
  return withErrors(problem, true, (at, error) =>
    at < indexes.length && !areOthers ? [indexes[at] as number, error] : undefined,
  );
}

/** Makes pointers into a part count in its load, in which `offset` records come before that part. */
export function pointIntoLoad(problem: EtlProblem, offset: number): EtlProblem {
  return withErrors(problem, true, (at, error) => [offset + at, error]);
}

/** Takes a record's index and an error that points into that record, and gives them anew, or `undefined` for no record. */
type Move = (at: number, error: InputError) => [at: number, error: InputError] | undefined;

/** With `keepsOthers`, a pointer that starts with no index stays as it is. Otherwise it is emptied. */
function withErrors(problem: EtlProblem, keepsOthers: boolean, move: Move): EtlProblem {
  const errors = problem.errors.map((error): InputError => {
    const split = splitPointer(error.pointer);
    if (!split && keepsOthers) return error;
    const moved = split && move(split[0], { ...error, pointer: split[1] });
    return moved ? { ...moved[1], pointer: `/${moved[0]}${moved[1].pointer}` } : { ...error, pointer: '' };
  });
  const isSame = errors.every(({ pointer }, at) => pointer === problem.errors[at]?.pointer);
  if (isSame && !(problem instanceof RefusedRecords)) return problem;
  return new EtlProblem('etl_invalid_record', { errors, cause: problem.cause });
}

/** An object is in the record at `position`. Unless it is that record, it is the member `step` of the object at `parent`. */
interface Place {
  readonly position: number;
  readonly step: string;
  readonly parent?: Place;
}

/** The names that lead from a record to a place within it. */
function pathTo(place: Place): string[] {
  const path: string[] = [];
  for (let at = place; at.parent; at = at.parent) path.push(at.step);
  return path.reverse();
}

/** Finds the place of each record, and of each object within one. An object that several records hold is left out. */
function findPlaces(records: readonly object[]): Map<unknown, Place> {
  const places = new Map<unknown, Place>(records.map((record, position) => [record, { position, step: '' }]));
  const shared = new Set<unknown>();
  for (const [value, parent] of places) {
    for (const [step, inner] of Object.entries(value as object)) {
      if (typeof inner !== 'object' || inner === null) continue;
      if (!places.has(inner)) places.set(inner, { position: parent.position, step, parent });
      else if (places.get(inner)?.position !== parent.position) shared.add(inner);
    }
  }
  for (const value of shared) places.delete(value);
  return places;
}
