import { isObject } from '../internal/options.js';
import { type ProblemCode, problemCatalog } from '../problems/catalog.js';
import { type AuditCheck, Breach } from './check.js';
import type { Secrets } from './secrets.js';
import type { Reply } from './transport.js';

export type Caller = 'owner' | 'other' | 'nobody';

export interface Question {
  readonly method: 'GET' | 'POST';
  /** Below the base URL. */
  readonly path: string;
  /** Tells this request from others in a message, as in "with a short key". */
  readonly what?: string;
  /** That of the check that asks. */
  readonly level: AuditCheck['level'];
  readonly as?: Caller;
  readonly key?: string | undefined;
  readonly body?: string | Uint8Array<ArrayBuffer>;
  readonly headers?: Readonly<Record<string, string>>;
}

/** A response, with the ways to hold it to the contract. Each throws a `Breach` that names the request. */
export class Answer {
  readonly status: number;
  readonly text: string;
  /** The members of the body, or none if it is not a JSON object. */
  readonly json: Readonly<Record<string, unknown>>;

  constructor(
    readonly question: Question,
    private readonly reply: Reply,
    private readonly secrets: Secrets,
  ) {
    this.status = reply.status;
    this.text = reply.text;
    this.json = membersOf(reply.text);
  }

  header(name: string): string | undefined {
    return this.reply.headers.get(name) ?? undefined;
  }

  get mediaType(): string | undefined {
    return this.header('content-type')?.split(';')[0]?.trim().toLowerCase();
  }

  /** Such as `409 "etl_job_submission_in_progress"`. */
  get summary(): string {
    const { errorCode } = this.json;
    return errorCode === undefined ? String(this.status) : `${this.status} ${this.secrets.quote(errorCode)}`;
  }

  breach(message: string): Breach {
    return new Breach(`${describeQuestion(this.question)}: ${message}`);
  }

  expect(holds: unknown, expected: string, found: unknown): this {
    if (!holds) throw this.breach(`expected ${expected}, got ${this.secrets.quote(found)}`);
    return this;
  }

  expectStatus(status: number): this {
    if (this.status !== status) throw this.breach(`expected ${status}, got ${this.summary}`);
    return this;
  }

  expectMediaType(mediaType: string): this {
    return this.expect(this.mediaType === mediaType, `Content-Type: ${mediaType}`, this.header('content-type'));
  }

  expectHeader(name: string, value: string | undefined): this {
    const expected = value === undefined ? `no ${name}` : `${name}: ${value}`;
    return this.expect(this.header(name) === value, expected, this.header(name));
  }

  /** A keyed success, of the execution that committed or of a replay. */
  expectKeyed(replayed: boolean): this {
    this.expectStatus(this.question.path.startsWith('/jobs') ? 202 : 200);
    return this.expectHeader('Idempotency-Replayed', String(replayed));
  }

  is(code: ProblemCode): boolean {
    return this.status === problemCatalog[code].status && this.json.errorCode === code;
  }

  /** Only the status and the code: the `problem` checks judge the form of every refusal. */
  expectProblem(code: ProblemCode): this {
    if (!this.is(code)) throw this.breach(`expected ${problemCatalog[code].status} "${code}", got ${this.summary}`);
    return this;
  }
}

/** A job's id comes from the server, so it is left out. */
export function describeQuestion({ method, path, what }: Question): string {
  return [method, path.replace(/^\/jobs\/.*/, '/jobs/{id}'), what].filter(Boolean).join(' ');
}

export function membersOf(text: string): Record<string, unknown> {
  try {
    const value: unknown = JSON.parse(text);
    return isObject(value) ? value : {};
  } catch {
    return {};
  }
}
