import { OVERLOADED } from '../ingest/limits/admission.js';
import type { Deadline } from '../internal/deadline.js';
import { EtlProblem, refusal } from '../problems/problem.js';
import { BodyBuffer } from './body-buffer.js';
import type { EtlRequest } from './messages.js';

/** A socket buffers about this much anyway, so a body this small is neither counted nor refused for lack of room. */
const FREE_BYTES = 65_536;
const STALLED_AFTER_MS = 250;
const SLOW_AFTER_MS = 5_000;

/** A principal may hold this many times what is still free: alone, three quarters of the budget. */
const SHARE_OF_FREE = 3;

/** What one principal holds in large bodies. */
interface Holding {
  bodies: number;
  bytes: number;
}

interface Upload {
  readonly principal: string | undefined;
  readonly startedAt: number;
  lastDataAt: number;
  countedBytes: number;
  fail(error: unknown): void;
}

/** Reads request bodies into memory, within the limit for each and a budget that the principals share. */
export class Uploads {
  private freeBytes: number;
  private readonly holdings = new Map<string | undefined, Holding>();
  /** Unfinished uploads past `FREE_BYTES`, oldest first. */
  private readonly unfinished = new Set<Upload>();

  constructor(private readonly maxBodyBytes: number) {
    this.freeBytes = Math.max(40 * 1_048_576, 8 * maxBodyBytes);
  }

  /** The body counts against the budget until it is released. */
  read(
    request: EtlRequest,
    principal: string | undefined,
    deadline: Deadline,
  ): Promise<{ bytes: Uint8Array; release(): void }> {
    const declaredSize = Number(request.header('content-length'));
    if (declaredSize > this.maxBodyBytes) throw new EtlProblem('etl_payload_too_large');

    return new Promise((resolve, reject) => {
      const body = new BodyBuffer(declaredSize);
      let isOpen = true;
      let stopReading: (() => void) | undefined;

      const release = (): void => this.count(upload, 0);
      const close = (): void => {
        isOpen = false;
        this.unfinished.delete(upload);
        // The deadline's listener would keep the chunks alive for the rest of the request.
        body.clear();
      };
      const fail = (error: unknown): void => {
        if (!isOpen) return;
        close();
        release();
        stopReading?.();
        reject(error);
      };
      const upload: Upload = { principal, startedAt: performance.now(), lastDataAt: 0, countedBytes: 0, fail };

      stopReading = request.readBody({
        data: (chunk) => {
          if (!isOpen) return;
          if (body.size + chunk.length > this.maxBodyBytes) return fail(new EtlProblem('etl_payload_too_large'));
          body.append(chunk);
          if (body.size > FREE_BYTES) this.grow(upload, body.size);
        },
        end: () => {
          if (isOpen) resolve({ bytes: body.toBytes(), release });
          close();
        },
        fail: (error) => fail(refusal('etl_invalid_json', 'incomplete_body', '', error)),
      });
      deadline.onAbort(fail);
    });
  }

  /** Short of room, the stalled and slow uploads of principals with as many bodies or more give way, the heaviest first. */
  private grow(upload: Upload, bytes: number): void {
    const now = performance.now();
    upload.lastDataAt = now;
    this.unfinished.add(upload);
    this.count(upload, bytes);
    const fits = (): boolean => this.holdingOf(upload).bytes <= SHARE_OF_FREE * this.freeBytes;
    if (fits()) return;

    const weigh = (other: Upload): number => this.holdingOf(other).bodies;
    const isSlow = (other: Upload): boolean =>
      now - other.lastDataAt > STALLED_AFTER_MS || now - other.startedAt > SLOW_AFTER_MS;
    const slow = [...this.unfinished].filter((other) => isSlow(other) && weigh(other) >= weigh(upload));
    for (const other of [...slow.sort((a, b) => weigh(b) - weigh(a)), upload]) {
      if (upload.countedBytes === 0 || fits()) return;
      other.fail(OVERLOADED);
    }
  }

  private holdingOf({ principal }: Upload): Holding {
    return this.holdings.get(principal) ?? { bodies: 0, bytes: 0 };
  }

  private count(upload: Upload, bytes: number): void {
    if (bytes === upload.countedBytes) return;
    const holding = this.holdingOf(upload);
    holding.bodies += Math.sign(bytes) - Math.sign(upload.countedBytes);
    holding.bytes += bytes - upload.countedBytes;
    this.freeBytes -= bytes - upload.countedBytes;
    upload.countedBytes = bytes;
    if (holding.bodies > 0) this.holdings.set(upload.principal, holding);
    else this.holdings.delete(upload.principal);
  }
}
