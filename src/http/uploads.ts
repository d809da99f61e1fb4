import { OVERLOADED } from '../ingest/admission.js';
import type { Deadline } from '../internal/deadline.js';
import { EtlProblem, refusal } from '../problems/problem.js';
import { BodyBuffer } from './body-buffer.js';
import type { EtlRequest } from './messages.js';

/** A socket buffers about this much anyway, so a body this small is never refused for lack of room. */
const FREE_BYTES = 65_536;
const STALLED_AFTER_MS = 250;
const SLOW_AFTER_MS = 5_000;

interface Upload {
  readonly startedAt: number;
  lastDataAt: number;
  fail(error: unknown): void;
}

/** Reads request bodies into memory, within the limit for each and a budget for all together. */
export class Uploads {
  private heldBytes = 0;
  /** Unfinished uploads past `FREE_BYTES`, oldest first. */
  private readonly large = new Set<Upload>();

  constructor(
    private readonly maxBodyBytes: number,
    private readonly budgetBytes: number,
  ) {}

  /** The body counts against the budget until it is given to `release`. */
  read(request: EtlRequest, deadline: Deadline): Promise<Uint8Array> {
    if (Number(request.header('content-length')) > this.maxBodyBytes) throw new EtlProblem('etl_payload_too_large');

    return new Promise((resolve, reject) => {
      const body = new BodyBuffer();
      let isOpen = true;
      let stopReading: (() => void) | undefined;

      const close = (): void => {
        isOpen = false;
        this.large.delete(upload);
        // The deadline's listener would keep the chunks alive for the rest of the request.
        body.clear();
      };
      const fail = (error: unknown): void => {
        if (!isOpen) return;
        close();
        this.heldBytes -= body.size;
        stopReading?.();
        reject(error);
      };
      const upload: Upload = { startedAt: performance.now(), lastDataAt: 0, fail };

      stopReading = request.readBody({
        data: (chunk) => {
          if (!isOpen) return;
          if (body.size + chunk.length > this.maxBodyBytes) return fail(new EtlProblem('etl_payload_too_large'));
          body.append(chunk);
          this.heldBytes += chunk.length;
          if (body.size > FREE_BYTES) this.makeRoomFor(upload);
        },
        end: () => {
          if (isOpen) resolve(body.toBytes());
          close();
        },
        fail: (error) => fail(refusal('etl_invalid_json', 'incomplete_body', '', error)),
      });
      deadline.onAbort(fail);
    });
  }

  release(body: Uint8Array): void {
    this.heldBytes -= body.length;
  }

  /** Over the budget, stalled and slow uploads give way first, so that they cannot shut others out. */
  private makeRoomFor(upload: Upload): void {
    const now = performance.now();
    upload.lastDataAt = now;
    this.large.add(upload);
    for (const other of this.large) {
      if (this.heldBytes <= this.budgetBytes) return;
      if (now - other.lastDataAt > STALLED_AFTER_MS || now - other.startedAt > SLOW_AFTER_MS) other.fail(OVERLOADED);
    }
    if (this.heldBytes > this.budgetBytes) upload.fail(OVERLOADED);
  }
}
