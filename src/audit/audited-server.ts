import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { retryAdvice } from '../problems/retry.js';
import { Answer, type AuditRequest, describeRequest } from './answer.js';
import { type AuditCheck, AuditStopped, CheckSkipped } from './check.js';
import type { AuditOptions } from './options.js';
import { Secrets } from './secrets.js';
import { NoAnswer, transmit } from './transport.js';

type Details = Omit<AuditRequest, 'method' | 'path' | 'level'>;

const DEFAULT_TIMEOUT_MS = 10_000;
const MAX_UNANSWERED_IN_A_ROW = 3;
const MAX_WAITS = 10;
/** A login filter may refuse a path that it does not know, whatever the credentials are. */
const NO_SUCH_ROUTE = [401, 403, 404, 405, 501];

export const POST_ROUTES = ['/process', '/jobs'] as const;

export const newKey = (): string => `audit-${randomUUID()}`;

/** Sends requests to the server under audit. It keeps every answer, for the checks that examine all of them. */
export class AuditedServer {
  readonly baseUrl: string;
  readonly secrets: Secrets;
  readonly answers: Answer[] = [];
  /** This text goes into bad bodies, so that a check can see whether a refusal repeats the body. */
  readonly marker = `echo${randomUUID().slice(0, 8)}`;
  /** The level of the check that is running. */
  level: AuditCheck['level'] = 'required';
  private readonly timeoutMs: number;
  /** Whether the server has an optional route, by its path. */
  private readonly hasRoute = new Map<string, boolean>();
  private unansweredInARow = 0;
  private waitsLeft = MAX_WAITS;

  constructor(readonly options: AuditOptions) {
    this.baseUrl = new URL(options.baseUrl).href.replace(/[/?#]+$/, '');
    this.secrets = new Secrets(options);
    this.timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  }

  /** Sends the empty batch under a new key, unless `details` says otherwise. */
  post(path: string, details: Details = {}): Promise<Answer> {
    return this.send({ method: 'POST', path, level: this.level, body: '[]', key: newKey(), ...details });
  }

  get(path: string, details: Details = {}): Promise<Answer> {
    return this.send({ method: 'GET', path, level: this.level, ...details });
  }

  needsOtherPrincipal(): void {
    if (!this.options.otherHeaders) throw new CheckSkipped('needs a second principal (--other-header)');
  }

  /** Skips the check if the server does not have this optional POST route. */
  async needsRoute(path: string): Promise<void> {
    if (!this.hasRoute.has(path)) {
      const isAbsent = NO_SUCH_ROUTE.includes((await this.post(path, { what: 'with []' })).status);
      this.hasRoute.set(path, !isAbsent);
      // The host has answered, and its answers need not keep the contract.
      if (isAbsent) this.answers.pop();
    }
    if (!this.hasRoute.get(path)) throw new CheckSkipped(`the server has no POST ${path}`);
  }

  /** Tries again if the server is busy, which breaks no rule. A whole audit waits at most `MAX_WAITS` times. */
  private async send(request: AuditRequest): Promise<Answer> {
    for (let attempt = 1; ; attempt++) {
      const answer = await this.sendOnce(request);
      const headers = { 'retry-after': answer.header('retry-after') };
      const { retry, delayMs } = retryAdvice({ status: answer.status, headers, keyed: true, attempt });
      if (!retry || attempt === 3 || delayMs > this.timeoutMs || this.waitsLeft-- <= 0) return answer;
      await sleep(delayMs);
    }
  }

  private async sendOnce(request: AuditRequest): Promise<Answer> {
    const { method, path, as = 'first', key, body } = request;
    const credentials = { first: this.options.headers, second: this.options.otherHeaders, nobody: {} }[as];
    const headers = new Headers(credentials);
    if (method === 'POST') headers.set('content-type', 'application/json');
    if (key !== undefined) headers.set('idempotency-key', key);
    for (const [name, value] of Object.entries(request.headers ?? {})) headers.set(name, value);

    try {
      const reply = await transmit(this.baseUrl + path, { method, headers, body }, this.timeoutMs);
      const answer = new Answer(request, reply, this.secrets);
      this.answers.push(answer);
      this.unansweredInARow = 0;
      return answer;
    } catch (error) {
      if (!(error instanceof NoAnswer)) throw error;
      if (this.answers.length === 0) throw new AuditStopped(`The server is unreachable: ${error.message}.`);
      if (++this.unansweredInARow >= MAX_UNANSWERED_IN_A_ROW)
        throw new AuditStopped(`The server stopped answering: ${error.message}.`);
      throw new NoAnswer(`${describeRequest(request)}: ${error.message}`);
    }
  }
}
