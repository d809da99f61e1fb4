import { type EtlClient, EtlLoadError, type LoadProgress, type Rejection } from '../client/index.js';
import { TOO_LARGE } from '../client/load/backlog.js';
import { faultIn } from '../client/load/check.js';
import { noProgress } from '../client/load/progress.js';
import { BadFile } from './errors.js';
import { areSound, causeOf, type FileRecord, placeOf, readPieces, recordOf } from './records.js';
import type { RejectsFile } from './rejects.js';
import type { Source } from './source.js';
import type { Piece } from './splitter.js';

export interface FileLoadOptions {
  readonly label: string;
  readonly batchSize: number;
  readonly batchBytes: number;
  /** With it, bad records are skipped. */
  readonly rejects: RejectsFile | undefined;
  readonly onRejected: (message: string) => void;
  readonly onProgress: (phase: 'checking' | 'loading', done: number, total: number) => void;
}

/** One run over a file: it checks all of it, then gives its records to `client.load`. Its counts hold after a failure. */
export class FileLoad {
  /** The records in the file, once all of it has been checked. */
  total: number | undefined;
  progress = noProgress;
  /** The records from the index `progress.total` on that have been read. */
  private readonly unsettled: FileRecord[] = [];

  constructor(
    private readonly source: Source,
    private readonly options: FileLoadOptions,
  ) {}

  async run(client: EtlClient): Promise<void> {
    const { label, batchSize, batchBytes, rejects } = this.options;
    this.total = await this.check();
    try {
      await client.load(this.texts(), {
        label,
        batchSize,
        batchBytes,
        onInvalid: rejects && 'skip',
        onRejected: (rejection) => this.reject(rejection),
        onProgress: (progress) => this.settle(progress),
      });
      await rejects?.finish();
    } catch (error) {
      if (!(error instanceof EtlLoadError)) throw error;
      const ends = new Set([error.index, error.index + error.count - 1]);
      const place = [...ends].map((index) => placeOf(this.recordAt(index), index)).join(' to ');
      throw new Error(`${place}: ${error.reason.replace("onInvalid: 'skip'", '--rejects')}`, { cause: error });
    }
  }

  /** Counts the records. Where bad ones are skipped, only the layout can make the file unfit. */
  private async check(): Promise<number> {
    const { source, options } = this;
    let count = 0;
    for await (const pieces of readPieces(source)) {
      if (!options.rejects) this.checkRecords(pieces, count);
      count += pieces.length;
      options.onProgress('checking', source.offset, source.size);
    }
    return count;
  }

  private checkRecords(pieces: readonly Piece[], firstIndex: number): void {
    const maxBytes = this.options.batchBytes - '[]'.length;
    // Nothing is sent during the check, so the usual case spares the work of making each record's text.
    const isPlain = pieces.every(({ bytes, fault }) => !fault && bytes.length <= maxBytes);
    if (isPlain && areSound(pieces)) return;

    for (const [offset, record] of pieces.map(recordOf).entries()) {
      const fault = Buffer.byteLength(record.text) > maxBytes ? TOO_LARGE : faultIn(`[${record.text}]`, 1);
      if (!fault) continue;
      const place = placeOf(record, firstIndex + offset);
      throw new BadFile(`${place}: ${causeOf(record, fault)}. Mend it, or set it aside with --rejects.`);
    }
  }

  private async *texts(): AsyncGenerator<string> {
    for await (const pieces of readPieces(this.source)) {
      for (const piece of pieces) {
        const record = recordOf(piece);
        this.unsettled.push(record);
        yield record.text;
      }
    }
  }

  private recordAt(index: number): FileRecord {
    return this.unsettled[index - this.progress.total] as FileRecord;
  }

  private reject(rejection: Rejection): void {
    const record = this.recordAt(rejection.index);
    this.options.rejects?.add(record.piece);
    this.options.onRejected(`${placeOf(record, rejection.index)}: ${causeOf(record, rejection)}`);
  }

  private settle(progress: LoadProgress): void {
    this.unsettled.splice(0, progress.total - this.progress.total);
    this.progress = progress;
    this.options.rejects?.flush();
    this.options.onProgress('loading', progress.total, this.total as number);
  }
}
