import type { FromSchema, JSONSchema } from 'json-schema-to-ts';
import type { ExactNumber, JsonObject, JsonValue } from '../json/exact-number.js';
import type { InputError } from '../problems/problem.js';

/** The type of a principal's context, unless you give your own. */
export type AnyContext = JsonValue | undefined;

/** Who sent a batch. */
export interface Caller<Context = AnyContext> {
  /** The id that your `principal` function gave. It is `undefined` only under `allowAnonymous`. */
  readonly principal: string | undefined;
  /** The context that your `principal` function gave with the id. */
  readonly context: Context;
}

/** What a transform gets besides the record. */
export interface TransformContext<Context = AnyContext> extends Caller<Context> {
  /** The record's position in the batch. */
  readonly index: number;
}

/** Makes the record to store from one that was sent, before anything is written. To refuse it, throw an `EtlProblem`. */
export type Transform<In = JsonObject, Out = object, Context = AnyContext> = (
  record: In,
  context: TransformContext<Context>,
) => Out | Promise<Out>;

/** Whether a bad record refuses its whole batch, or is left out. */
export type OnInvalid = 'refuse' | 'skip';

/** A record that was left out, and why. `index` and `pointer` refer to the batch as it was sent. */
export interface Rejection extends InputError {
  readonly index: number;
}

/**
 * The name of the member that holds the id, or a function that finds it. Either may give a number.
 * With `false`, a record's index in the request stands for its id.
 */
export type RecordId<In = JsonObject> = string | false | ((record: In) => unknown);

type WithExactNumbers<T> = T extends number
  ? number extends T
    ? number | ExactNumber
    : T
  : T extends object
    ? { [Name in keyof T]: WithExactNumbers<T[Name]> }
    : T;

/** The output of a Standard Schema, and `never` for a JSON Schema. */
export type OutputOf<Schema> = '$schema' extends keyof Schema
  ? never
  : Schema extends { readonly '~standard': { readonly types?: { readonly output: infer Output } | undefined } }
    ? unknown extends Output
      ? JsonObject
      : Output
    : never;

/** The record type of a Standard Schema, or of a JSON Schema that is written inline or `as const`; else `JsonObject`. */
export type RecordOf<Schema> = [OutputOf<Schema>] extends [never] ? DescribedBy<Schema> : OutputOf<Schema>;

type DescribedBy<Schema> = Schema extends JSONSchema
  ? FromSchema<Schema> extends infer Shape extends object
    ? WithExactNumbers<Shape>
    : JsonObject
  : JsonObject;

/** The result of a transform or Standard Schema as the target gets it: as it is, except that `toJSON` has been applied. */
export type AsDelivered<T> = JsonValue extends T
  ? T
  : T extends string | number | boolean | bigint | ExactNumber | Date
    ? T
    : T extends { toJSON(): infer Json }
      ? Json
      : T extends object
        ? { [Name in keyof T]: AsDelivered<T[Name]> }
        : T;

/** What a value looks like once it has been stored as JSON and read back. */
export type AsJson<T> = JsonValue extends T
  ? T
  : T extends string | number | boolean
    ? T
    : T extends ExactNumber | bigint
      ? number | ExactNumber
      : T extends { toJSON(): infer Json }
        ? Json
        : T extends object
          ? { [Name in keyof T]: AsJson<T[Name]> }
          : T;
