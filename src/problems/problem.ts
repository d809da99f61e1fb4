import { brand } from '../internal/brand.js';
import { type BuiltInCode, findDefinition, type ProblemCode, type ProblemDefinition } from './catalog.js';
import { detailFor } from './details.js';

/** Says where the input is bad and which rule it broke. It never holds a value from the input. */
export interface InputError {
  /** An RFC 6901 pointer into the batch, such as `/3/id`. It is empty for the body as a whole. */
  readonly pointer: string;
  /** The name of the rule, such as `invalid_id`. */
  readonly rule: string;
  /**
   * What to change, such as `takes at most 12 characters`. An `EtlProblem` gives a general one to an error that has none. It
   * is missing only in what an older release has stored or sent.
   */
  readonly detail?: string | undefined;
}

/** How many errors a response or a report shows. */
export const MAX_INPUT_ERRORS = 20;

export interface ProblemOptions<Extensions = Readonly<Record<string, unknown>>> {
  /** The underlying error. It goes to `onError`, and never to the client. */
  readonly cause?: unknown;
  /** Where the input is bad. The client sees these only with `extendedProblems`. */
  readonly errors?: readonly InputError[];
  /** The place of a syntax error, in bytes from the start of the decoded body. */
  readonly offset?: number;
  /** How many seconds the client should wait. It is rounded up and sent as `Retry-After`. */
  readonly retryAfter?: number;
  /** The values of the further members that the problem's definition declares. */
  readonly extensions?: Extensions;
}

/** An error with a code from a catalog. Throw one from a target, transform or principal resolver to choose the response. */
export class EtlProblem<Code extends string = string> extends Error {
  override readonly name: string = 'EtlProblem';
  readonly errorCode: Code;
  /** The HTTP status of the response. */
  readonly status: number;
  /** The catalog's entry for the code. */
  readonly definition: ProblemDefinition<Code>;
  readonly errors: readonly InputError[];
  readonly offset: number | undefined;
  readonly retryAfter: number | undefined;
  readonly extensions: Readonly<Record<string, unknown>>;

  /** Takes a built-in code. For one of your own, call `problem` on the catalog from `defineCatalog`. */
  constructor(problem: (Code & BuiltInCode) | ProblemDefinition<Code>, options: ProblemOptions = {}) {
    const definition = typeof problem === 'string' ? findDefinition(problem) : problem;
    if (!definition) throw new TypeError(`EtlProblem: unknown code "${problem}"; declare your own with defineCatalog`);
    if (!isErrorStatus(definition.status)) throw new TypeError('EtlProblem: "status" must be from 400 to 599');
    const { cause, errors = [], offset, retryAfter, extensions = {} } = options;
    if (retryAfter !== undefined && !(retryAfter >= 0 && retryAfter <= Number.MAX_SAFE_INTEGER)) {
      throw new TypeError('EtlProblem: "retryAfter" must be a number of seconds, not negative');
    }
    super(definition.title, cause === undefined ? undefined : { cause });
    this.definition = definition as ProblemDefinition<Code>;
    this.errorCode = this.definition.errorCode;
    this.status = definition.status;
    this.errors = errors.map(({ pointer, rule, detail }) => ({
      pointer,
      rule,
      detail: typeof detail === 'string' && detail ? detail : detailFor(rule),
    }));
    this.offset = offset;
    this.retryAfter = retryAfter === undefined ? undefined : Math.ceil(retryAfter);
    this.extensions = extensions;
  }
}
brand(EtlProblem, 'EtlProblem');

export function isErrorStatus(status: unknown): boolean {
  return typeof status === 'number' && Number.isInteger(status) && status >= 400 && status <= 599;
}

/** Makes a problem with one input error. */
export function refusal(code: ProblemCode, rule: string, pointer = '', cause?: unknown): EtlProblem {
  return new EtlProblem(code, { errors: [{ pointer, rule }], cause });
}

const MAX_POINTER_LENGTH = 1024;

/** Builds an RFC 6901 pointer. A very long one is cut at an ancestor, so that no response repeats a huge name. */
export function pointerTo(...steps: readonly (string | number)[]): string {
  let pointer = '';
  for (const step of steps) {
    const name = String(step);
    if (pointer.length + name.length > MAX_POINTER_LENGTH) break;
    pointer += `/${name.replaceAll('~', '~0').replaceAll('/', '~1')}`;
  }
  return pointer;
}
