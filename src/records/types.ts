import type { FromSchema, JSONSchema } from 'json-schema-to-ts';
import type { ExactNumber, JsonObject, JsonValue } from '../json/exact-number.js';

/** Who sent a batch. */
export interface Caller {
  /** `undefined` only under `allowAnonymous`. */
  readonly principal: string | undefined;
  readonly context: JsonValue | undefined;
}

export interface TransformContext extends Caller {
  /** The record's position in the batch. */
  readonly index: number;
}

/** Reshapes one record at intake. To refuse it, throw an `EtlProblem`. */
export type Transform<In = JsonObject, Out = object> = (record: In, context: TransformContext) => Out | Promise<Out>;

/** The name of the member that holds the id, or a function that finds it. Either may give a number. */
export type RecordId<In = JsonObject> = string | ((record: In) => unknown);

type WithExactNumbers<T> = T extends number
  ? number extends T
    ? number | ExactNumber
    : T
  : T extends object
    ? { [Name in keyof T]: WithExactNumbers<T[Name]> }
    : T;

/** The record type of a schema that is written inline or `as const`; `JsonObject` for any other. */
export type RecordOf<Schema> = Schema extends JSONSchema
  ? FromSchema<Schema> extends infer Shape extends object
    ? WithExactNumbers<Shape>
    : JsonObject
  : JsonObject;

/** What a transform's result looks like once it has been stored as JSON and read back, as the target sees it. */
export type AsJson<T> = JsonValue extends T
  ? T
  : T extends ExactNumber | bigint
    ? number | ExactNumber
    : T extends { toJSON(): infer Json }
      ? Json
      : T extends object
        ? { [Name in keyof T]: AsJson<T[Name]> }
        : T;
