import type { Call } from '../../ingest/call.js';
import { overloadProblem } from '../../ingest/limits/requests.js';
import type { Body } from '../../ingest/request.js';
import { EtlProblem, refusal } from '../../problems/problem.js';
import type { EtlRequest } from '../messages.js';
import { type BodyBudget, SMALL_BODY_BYTES, type Upload } from './budget.js';
import { BodyBuffer } from './buffer.js';
import { decodeContent } from './content-coding.js';

const JSON_MEDIA_TYPE = /^application\/([\w.+-]+\+)?json[ \t]*(;|$)/i;

/** Reads one request's body into memory. Call `release` when the body is no longer needed, also after a failure. */
export class BodyReader implements Upload {
  readonly startedAt = performance.now();
  size = 0;
  isFinished = false;
  reservation: Upload['reservation'];
  private fail: ((error: unknown) => void) | undefined;

  constructor(
    private readonly request: EtlRequest,
    readonly principal: string | undefined,
    private readonly maxBytes: number,
    private readonly budget: BodyBudget,
  ) {}

  read({ deadline, arena }: Call): Promise<Uint8Array> {
    const { request, maxBytes } = this;
    const declaredSize = Number(request.header('content-length'));
    if (declaredSize > maxBytes) throw new EtlProblem('etl_payload_too_large');

    return new Promise((resolve, reject) => {
      const buffer = new BodyBuffer(declaredSize);
      let stopReading: (() => void) | undefined;
      let stopListening: (() => void) | undefined;
      const fail = (error: unknown): void => {
        if (this.isFinished) return;
        this.isFinished = true;
        buffer.clear();
        this.release();
        stopReading?.();
        reject(error);
      };
      this.fail = fail;

      stopReading = request.readBody({
        data: (chunk) => {
          if (this.isFinished) return;
          this.size += chunk.length;
          if (this.size > maxBytes) return fail(new EtlProblem('etl_payload_too_large'));
          buffer.append(chunk);
          // The declared length may be missing, or too small where the host has decompressed the body.
          this.makeRoom(this.size <= declaredSize ? declaredSize : maxBytes);
        },
        end: () => {
          if (!this.isFinished) this.makeRoom(this.size);
          if (this.isFinished) return;
          this.isFinished = true;
          // The deadline may outlive the request, and would keep all of it in memory through this function.
          stopListening?.();
          this.fail = undefined;
          resolve(buffer.toBytes(arena));
          buffer.clear();
        },
        fail: (error) => fail(refusal('etl_invalid_json', 'incomplete_body', '', error)),
      });
      if (!this.isFinished) stopListening = deadline.onAbort(fail);
    });
  }

  /** Adds what the headers say about the bytes that `read` gave. */
  describe(bytes: Uint8Array): Body {
    const { request, maxBytes } = this;
    const coding = request.header('content-encoding');
    // Another site's form can post with a visitor's cookies, but cannot label its body as JSON.
    const mayBeForm =
      request.header('origin') !== undefined && !JSON_MEDIA_TYPE.test(request.header('content-type') ?? '');
    return {
      bytes,
      decode: coding ? () => decodeContent(bytes, coding, maxBytes) : undefined,
      fault: mayBeForm ? refusal('etl_invalid_json', 'content_type') : undefined,
    };
  }

  drop(): void {
    this.fail?.(overloadProblem);
  }

  release(): void {
    if (this.size > SMALL_BODY_BYTES) this.budget.release(this);
  }

  private makeRoom(finalSize: number): void {
    if (this.size > SMALL_BODY_BYTES) this.budget.makeRoom(this, finalSize);
  }
}
