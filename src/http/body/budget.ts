// Bounds the memory that request bodies take, from their first bytes until they are answered.
//
// An upload reserves its whole length, within its principal's share, and is then sure to have the memory to finish.
// If that much is not free, it goes on standby. The last quarter of the budget is kept for such uploads, which count
// only for what has arrived. When that quarter is full, its slowest upload is dropped. So slow uploads cannot push out
// those that have a reservation, and cannot shut out a client that sends its body quickly.
import { Limiter, type Slot } from '../../internal/limiter.js';

/** A socket buffers about this much anyway, so a body this small is neither counted nor refused. */
export const SMALL_BODY_BYTES = 65_536;

export interface Upload {
  readonly principal: string | undefined;
  readonly startedAt: number;
  /** How many bytes have arrived. */
  readonly size: number;
  readonly isFinished: boolean;
  /** The budget keeps this here. In a Map, V8 would hold on to the upload until its next full garbage collection. */
  reservation: { readonly slot: Slot; readonly bytes: number } | undefined;
  /** Refuses the request for lack of memory. */
  drop(): void;
}

export class BodyBudget {
  private readonly limiter: Limiter;
  private readonly standby = new Set<Upload>();
  private readonly standbyBytes: number;

  constructor(maxPayloadBytes: number) {
    this.standbyBytes = Math.max(10 * 1_048_576, 2 * maxPayloadBytes);
    this.limiter = new Limiter(3 * this.standbyBytes);
  }

  get hasLargeBodies(): boolean {
    return this.limiter.isInUse || this.standby.size > 0;
  }

  /** Makes room for an upload that has grown, and that will have `finalSize` at most. This may drop it, or others. */
  makeRoom(upload: Upload, finalSize: number): void {
    const reserved = upload.reservation;
    if (reserved && finalSize <= reserved.bytes) {
      reserved.slot.resize(finalSize);
      return;
    }
    this.release(upload);

    const slot = this.limiter.tryTake(upload.principal, finalSize);
    upload.reservation = slot && { slot, bytes: finalSize };
    if (slot) return;

    this.standby.add(upload);
    // One principal may fill only half of the standby room.
    this.dropSlowest(this.standbyBytes / 2, (other) => other.principal === upload.principal);
    this.dropSlowest(this.standbyBytes, () => true);
  }

  release(upload: Upload): void {
    upload.reservation?.slot.release();
    upload.reservation = undefined;
    this.standby.delete(upload);
  }

  /** Drops unfinished uploads on standby, the slowest first, until those that `isCounted` picks fit into `maxBytes`. */
  private dropSlowest(maxBytes: number, isCounted: (upload: Upload) => boolean): void {
    const uploads = [...this.standby].filter(isCounted);
    let bytes = uploads.reduce((sum, { size }) => sum + size, 0);
    if (bytes <= maxBytes) return;

    const now = performance.now();
    const msPerByte = ({ startedAt, size }: Upload): number => (now - startedAt) / size;
    for (const upload of uploads.filter(({ isFinished }) => !isFinished).sort((a, b) => msPerByte(b) - msPerByte(a))) {
      if (bytes <= maxBytes) return;
      bytes -= upload.size;
      upload.drop();
    }
  }
}
