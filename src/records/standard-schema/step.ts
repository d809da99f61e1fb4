// A schema of Zod, Valibot, ArkType or any other library that follows https://standardschema.dev.

import { isThenable } from '../../internal/thenable.js';
import { EtlProblem, MAX_INPUT_ERRORS, pointerTo } from '../../problems/problem.js';
import { alternativesOf, errorsOf, type Issue, stepsOf } from './issues.js';
import type { Shape } from './shapes.js';
import { ValidatorNumbers } from './validator-numbers.js';
import { isAlwaysSync, type ZodSchema } from './zod.js';

interface Result {
  readonly value?: unknown;
  readonly issues?: readonly Issue[] | undefined;
}

interface StandardSchema extends Partial<ZodSchema<Issue>> {
  readonly '~standard': {
    readonly vendor: string;
    validate(value: unknown): Result | Promise<Result>;
    readonly jsonSchema?: { input(options: { target: string; libraryOptions: object | undefined }): object };
  };
}

/** What `z.toJSONSchema` returns has both marks, and is meant as a JSON Schema. */
export function isStandardSchema(schema: object): schema is StandardSchema {
  return typeof (schema as Partial<StandardSchema>)['~standard']?.validate === 'function' && !('$schema' in schema);
}

/** Gives the schema's output for a record, or a promise of it, and refuses one as a transform would. */
export type SchemaStep = (record: unknown, mayHaveExactNumbers: boolean) => unknown;

export function standardStep(schema: StandardSchema): SchemaStep {
  const validate = validatorOf(schema);
  const { vendor } = schema['~standard'];
  const shape = (vendor === 'valibot' ? schema : jsonSchemaOf(schema)) as Shape;
  return (record, mayHaveExactNumbers) => {
    if (!mayHaveExactNumbers) return andThen(validate(record), (settled) => outputOf(settled, vendor, record));
    const numbers = new ValidatorNumbers(record as object, shape);
    const result = numbers.hasUndecided ? validateExactFirst(validate, record, numbers) : validate(record);
    return andThen(result, (settled) => numbers.restore(outputOf(settled, vendor, record)));
  };
}

/** Makes no promise where there is none, since one for each record would cost as much as many a schema. */
function andThen(result: Result | Promise<Result>, use: (result: Result) => unknown): unknown {
  return isThenable(result) ? (result as Promise<Result>).then(use) : use(result);
}

function outputOf({ value, issues }: Result, vendor: string, record: unknown): unknown {
  if (!issues) return value;
  const shown = Array.from(issues).slice(0, MAX_INPUT_ERRORS + 1);
  const errors = shown.flatMap((issue) => errorsOf(issue, vendor, record));
  // Messages quote values, so only `onError` gets them.
  throw new EtlProblem('etl_invalid_record', { errors, cause: issues });
}

type Validate = (value: unknown) => Result | Promise<Result>;

/** A piped schema reports the issues of only one stage in each run. After this many runs, all undecided numbers become doubles. */
const MAX_EXACT_RUNS = 3;

/** Offers the schema each undecided number exactly, and runs it again with doubles for those that it refuses. */
async function validateExactFirst(validate: Validate, record: unknown, numbers: ValidatorNumbers): Promise<Result> {
  for (let run = 1; numbers.hasUndecided; run++) {
    const refused = new Set<string>();
    try {
      const result = await validate(record);
      if (!result.issues) return result;
      if (run < MAX_EXACT_RUNS) collectPointers(result.issues, '', refused);
    } catch {
      // The host's code may throw on a stand-in. An error with another cause comes again in the last run.
    }
    numbers.useDoubles(refused);
  }
  return validate(record);
}

function collectPointers(issues: readonly Issue[], outer: string, found: Set<string>): void {
  for (const issue of issues) {
    const pointer = pointerTo(...stepsOf(issue));
    // Inside a union, the paths of ArkType start at the record, and those of Zod and Valibot at the union.
    found.add(pointer).add(outer + pointer);
    collectPointers(alternativesOf(issue), outer + pointer, found);
  }
}

function validatorOf(schema: StandardSchema): Validate {
  const standard = schema['~standard'];
  if (standard.vendor !== 'zod' || !schema.safeParseAsync) return (value) => standard.validate(value);
  const zod = schema as ZodSchema<Issue>;
  const toResult = ({ data, error }: ReturnType<typeof zod.safeParse>): Result => ({
    value: data,
    issues: error?.issues,
  });
  if (!isAlwaysSync(zod)) return (value) => zod.safeParseAsync(value).then(toResult, refuseOverflow);
  return (value) => {
    try {
      return toResult(zod.safeParse(value));
    } catch (error) {
      return refuseOverflow(error);
    }
  };
}

/** Zod passes all the issues of a list as the arguments of one call, so some hundred thousand of them overflow the stack. */
function refuseOverflow(cause: unknown): never {
  const isOverflow = cause instanceof RangeError && cause.message.includes('call stack');
  throw isOverflow ? new EtlProblem('etl_invalid_record', { cause }) : cause;
}

/** Asks each library to leave open what JSON Schema cannot say, such as a coerced date, and not to give up. */
const leaveOpen: Record<string, object> = { zod: { unrepresentable: 'any' }, valibot: { errorMode: 'ignore' } };

/** Gives what a client may send, as JSON Schema, if the host's schema can tell. */
export function jsonSchemaOf(schema: object): object | undefined {
  if (!isStandardSchema(schema)) return schema;
  const { vendor, jsonSchema } = schema['~standard'];
  try {
    return jsonSchema?.input({ target: 'draft-2020-12', libraryOptions: leaveOpen[vendor] });
  } catch {
    // The standard has a library throw if it cannot describe the schema.
    return undefined;
  }
}
