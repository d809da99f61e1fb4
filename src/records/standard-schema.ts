// A schema of Zod, Valibot, ArkType or any other library that follows https://standardschema.dev.
import { EtlProblem, type InputError, MAX_INPUT_ERRORS, pointerTo } from '../problems/problem.js';
import type { Step } from './reshape.js';
import { ValidatorNumbers } from './validator-numbers.js';

interface Issue {
  readonly path?: readonly (PropertyKey | { readonly key: unknown })[];
  /** The kind of issue is no part of the standard. Zod and ArkType have it in `code`, and Valibot in `type`. */
  readonly code?: unknown;
  readonly type?: unknown;
}

interface Result {
  readonly value?: unknown;
  readonly issues?: readonly Issue[] | undefined;
}

interface StandardSchema {
  readonly '~standard': {
    readonly vendor: string;
    validate(value: unknown): Result | Promise<Result>;
    readonly jsonSchema?: { input(options: { target: string; libraryOptions: object | undefined }): object };
  };
  safeParseAsync?(value: unknown): Promise<{ data?: unknown; error?: Result }>;
}

/** What `z.toJSONSchema` returns has both marks, and is meant as a JSON Schema. */
export function isStandardSchema(schema: object): schema is StandardSchema {
  return typeof (schema as Partial<StandardSchema>)['~standard']?.validate === 'function' && !('$schema' in schema);
}

/** Gives the schema's output for a record, and refuses one as a transform would. */
export function standardStep(schema: StandardSchema): Step {
  const validate = validatorOf(schema);
  async function run(record: unknown): Promise<unknown> {
    const numbers = new ValidatorNumbers();
    const { value, issues } = await validate(numbers.prepare(record));
    if (!issues) return numbers.restore(value);
    const errors = Array.from(issues)
      .slice(0, MAX_INPUT_ERRORS + 1)
      .map(describe);
    // Messages quote values, so only `onError` gets them.
    throw new EtlProblem('etl_invalid_record', { errors, cause: issues });
  }
  return { rule: 'schema', run };
}

function validatorOf(schema: StandardSchema): (value: unknown) => Result | Promise<Result> {
  const standard = schema['~standard'];
  const parse = standard.vendor === 'zod' && schema.safeParseAsync?.bind(schema);
  if (!parse) return (value) => standard.validate(value);
  // Zod's `validate` starts an async refinement twice and abandons the first, whose failure would end the process.
  return (value) => parse(value).then(({ data, error }) => ({ value: data, issues: error?.issues }), refuseOverflow);
}

/** Zod passes all the issues of a list as the arguments of one call, which some hundred thousand overflow. */
function refuseOverflow(cause: unknown): never {
  const isOverflow = cause instanceof RangeError && cause.message.includes('call stack');
  throw isOverflow ? new EtlProblem('etl_invalid_record', { cause }) : cause;
}

function describe({ path = [], code, type }: Issue): InputError {
  const steps = Array.from(path, (step) => String(typeof step === 'object' ? step.key : step));
  const kind = code ?? type;
  return { pointer: pointerTo(...steps), rule: typeof kind === 'string' && /^\w{1,64}$/.test(kind) ? kind : 'schema' };
}

/** Asks each library to leave open what JSON Schema cannot say, such as a coerced date, and not to give up. */
const leaveOpen: Record<string, object> = { zod: { unrepresentable: 'any' }, valibot: { errorMode: 'ignore' } };

/** What a caller may send, as JSON Schema, if the owner's schema can tell. */
export function jsonSchemaOf(schema: object): object | undefined {
  if (!isStandardSchema(schema)) return schema;
  const { vendor, jsonSchema } = schema['~standard'];
  try {
    return jsonSchema?.input({ target: 'draft-2020-12', libraryOptions: leaveOpen[vendor] });
  } catch {
    // The standard's way of saying that it cannot.
    return undefined;
  }
}
