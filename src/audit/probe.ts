import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { retryAdvice } from '../problems/retry.js';
import { Answer, describeQuestion, type Question } from './answer.js';
import { type AuditCheck, Halt, NotJudged } from './check.js';
import type { AuditOptions } from './options.js';
import { Secrets } from './secrets.js';
import { NoAnswer, transmit } from './transport.js';

type Details = Omit<Question, 'method' | 'path' | 'level'>;

const DEFAULT_TIMEOUT_MS = 10_000;
const MAX_UNANSWERED_IN_A_ROW = 3;
const MAX_WAITS = 10;

export const POST_ROUTES = ['/process', '/jobs'] as const;

export const newKey = (): string => `audit-${randomUUID()}`;

/** Talks to the server under audit, and keeps its answers for the checks that hold for all of them. */
export class Probe {
  readonly baseUrl: string;
  readonly secrets: Secrets;
  readonly answers: Answer[] = [];
  /** Goes into refused bodies, so that an echo of them can be told. */
  readonly marker = `echo${randomUUID().slice(0, 8)}`;
  /** That of the running check. */
  level: AuditCheck['level'] = 'required';
  private readonly timeoutMs: number;
  private unansweredInARow = 0;
  private waitsLeft = MAX_WAITS;

  constructor(readonly options: AuditOptions) {
    this.baseUrl = new URL(options.baseUrl).href.replace(/[/?#]+$/, '');
    this.secrets = new Secrets(options);
    this.timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  }

  /** Sends the empty batch under a new key, unless told otherwise. */
  post(path: string, details: Details = {}): Promise<Answer> {
    return this.ask({ method: 'POST', path, level: this.level, body: '[]', key: newKey(), ...details });
  }

  get(path: string, details: Details = {}): Promise<Answer> {
    return this.ask({ method: 'GET', path, level: this.level, ...details });
  }

  needsOtherPrincipal(): void {
    if (!this.options.otherHeaders) throw new NotJudged('needs a second principal (--other-header)');
  }

  /** A live server may be busy for a moment, which breaks no rule. The waits of a whole audit are bounded. */
  private async ask(question: Question): Promise<Answer> {
    for (let attempt = 1; ; attempt++) {
      const answer = await this.askOnce(question);
      const headers = { 'retry-after': answer.header('retry-after') };
      const { retry, delayMs } = retryAdvice({ status: answer.status, headers, keyed: true, attempt });
      if (!retry || attempt === 3 || delayMs > this.timeoutMs || this.waitsLeft-- <= 0) return answer;
      await sleep(delayMs);
    }
  }

  private async askOnce(question: Question): Promise<Answer> {
    const { method, path, as = 'owner', key, body } = question;
    const credentials = { owner: this.options.headers, other: this.options.otherHeaders, nobody: {} }[as];
    const headers = new Headers(credentials);
    if (method === 'POST') headers.set('content-type', 'application/json');
    if (key !== undefined) headers.set('idempotency-key', key);
    for (const [name, value] of Object.entries(question.headers ?? {})) headers.set(name, value);

    try {
      const reply = await transmit(this.baseUrl + path, { method, headers, body }, this.timeoutMs);
      const answer = new Answer(question, reply, this.secrets);
      this.answers.push(answer);
      this.unansweredInARow = 0;
      return answer;
    } catch (error) {
      if (!(error instanceof NoAnswer)) throw error;
      if (this.answers.length === 0) throw new Halt(`The server is unreachable: ${error.message}.`);
      if (++this.unansweredInARow >= MAX_UNANSWERED_IN_A_ROW)
        throw new Halt(`The server stopped answering: ${error.message}.`);
      throw new NoAnswer(`${describeQuestion(question)}: ${error.message}`);
    }
  }
}
