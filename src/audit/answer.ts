import { isObject } from '../internal/options.js';
import { type BuiltInCode, findDefinition } from '../problems/catalog.js';
import { type AuditCheck, CheckFailed } from './check.js';
import type { Secrets } from './secrets.js';
import type { Reply } from './transport.js';

/** Whose credentials a request has: those of `headers`, those of `otherHeaders`, or none. */
export type Credentials = 'first' | 'second' | 'nobody';

export interface AuditRequest {
  readonly method: 'GET' | 'POST';
  /** The path below the base URL. */
  readonly path: string;
  /** Words that identify the request in a message, such as "with a short key". */
  readonly what?: string;
  /** The level of the check that sends the request. */
  readonly level: AuditCheck['level'];
  readonly as?: Credentials;
  readonly key?: string | undefined;
  readonly body?: string | Uint8Array<ArrayBuffer>;
  readonly headers?: Readonly<Record<string, string>>;
}

/** A response, with assertions on it. One that does not hold throws a `CheckFailed` that names the request. */
export class Answer {
  readonly status: number;
  readonly text: string;
  /** The members of the body, or none if it is not a JSON object. */
  readonly json: Readonly<Record<string, unknown>>;

  constructor(
    readonly request: AuditRequest,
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

  /** The status and the code, such as `409 "etl_job_submission_in_progress"`. */
  get summary(): string {
    const { errorCode } = this.json;
    return errorCode === undefined ? String(this.status) : `${this.status} ${this.secrets.quote(errorCode)}`;
  }

  failure(message: string): CheckFailed {
    return new CheckFailed(`${describeRequest(this.request)}: ${message}`);
  }

  expect(holds: unknown, expected: string, found: unknown): this {
    if (!holds) throw this.failure(`expected ${expected}, got ${this.secrets.quote(found)}`);
    return this;
  }

  expectStatus(status: number): this {
    if (this.status !== status) throw this.failure(`expected ${status}, got ${this.summary}`);
    return this;
  }

  expectMediaType(mediaType: string): this {
    return this.expect(this.mediaType === mediaType, `Content-Type: ${mediaType}`, this.header('content-type'));
  }

  expectHeader(name: string, value: string | undefined): this {
    const expected = value === undefined ? `no ${name}` : `${name}: ${value}`;
    return this.expect(this.header(name) === value, expected, this.header(name));
  }

  /** Expects the success of a request with a key: a replay, or else the first execution. */
  expectKeyed(replayed: boolean): this {
    this.expectStatus(this.request.path.startsWith('/process') ? 200 : 202);
    return this.expectHeader('Idempotency-Replayed', String(replayed));
  }

  is(code: BuiltInCode): boolean {
    return this.status === findDefinition(code)?.status && this.json.errorCode === code;
  }

  /** Checks only the status and the code. The `problem.*` checks later examine the form of every refusal. */
  expectProblem(code: BuiltInCode): this {
    if (!this.is(code)) throw this.failure(`expected ${findDefinition(code)?.status} "${code}", got ${this.summary}`);
    return this;
  }
}

/** A job's id is left out of the message, because it is text from the server. */
export function describeRequest({ method, path, what }: AuditRequest): string {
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
