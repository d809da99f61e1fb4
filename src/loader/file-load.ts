import { type EtlClient, EtlLoadError, type LoadProgress, type Rejection } from '../client/index.js';
import { TOO_LARGE } from '../client/load/backlog.js';
import { CheckedRecord, faultIn } from '../client/load/check.js';
import { noProgress } from '../client/load/progress.js';
import { BadFile } from './errors.js';
import { sentBytesOf } from './record-text.js';
import { areSound, causeOf, placeOf, readChunks, recordOf } from './records.js';
import type { RejectsFile } from './rejects.js';
import type { Source } from './source.js';
import { type Piece, Splitter } from './splitter.js';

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
  private readonly unsettled: Piece[] = [];

  constructor(
    private readonly source: Source,
    private readonly options: FileLoadOptions,
  ) {}

  async run(client: EtlClient): Promise<void> {
    const { label, batchSize, batchBytes, rejects } = this.options;
    this.total = await this.check();
    try {
      await client.load(this.records(), {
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
      const place = [...ends].map((index) => placeOf(this.pieceAt(index), index)).join(' to ');
      throw new Error(`${place}: ${error.reason.replace("onInvalid: 'skip'", '--rejects')}`, { cause: error });
    }
  }

  /** Counts the records. Where bad ones are skipped, only the layout can make the file unfit. */
  private async check(): Promise<number> {
    const { source, options } = this;
    const splitter = new Splitter();
    let count = 0;
    for await (const chunk of readChunks(source)) {
      const soundLines = chunk ? splitter.skipSoundLines(chunk, this.maxRecordBytes) : 0;
      const pieces = soundLines > 0 ? [] : splitter.split(chunk);
      if (!options.rejects) this.checkRecords(pieces, count);
      count += soundLines + pieces.length;
      options.onProgress('checking', source.offset, source.size);
    }
    return count;
  }

  private checkRecords(pieces: readonly Piece[], firstIndex: number): void {
    if (areSound(pieces, this.maxRecordBytes)) return;
    for (const [offset, piece] of pieces.entries()) {
      const bytes = Buffer.from(recordOf(piece).text);
      const fault = bytes.length > this.maxRecordBytes ? TOO_LARGE : faultIn([bytes]);
      if (!fault) continue;
      const place = placeOf(piece, firstIndex + offset);
      throw new BadFile(`${place}: ${causeOf(piece, fault)}. Mend it, or set it aside with --rejects.`);
    }
  }

  /** Sound records go to the client as bytes. Where a chunk has a bad one, the client gets texts and finds it. */
  private async *records(): AsyncGenerator<CheckedRecord | string> {
    const splitter = new Splitter();
    for await (const chunk of readChunks(this.source)) {
      const pieces = splitter.split(chunk);
      // Without a rejects file, `check` has passed every record, and the source gives the same bytes again.
      const areChecked = !this.options.rejects || areSound(pieces, this.maxRecordBytes);
      for (const piece of pieces) {
        this.unsettled.push(piece);
        yield areChecked ? new CheckedRecord(sentBytesOf(piece)) : recordOf(piece).text;
      }
    }
  }

  private get maxRecordBytes(): number {
    return this.options.batchBytes - '[]'.length;
  }

  private pieceAt(index: number): Piece {
    return this.unsettled[index - this.progress.total] as Piece;
  }

  private reject(rejection: Rejection): void {
    const piece = this.pieceAt(rejection.index);
    this.options.rejects?.add(piece);
    this.options.onRejected(`${placeOf(piece, rejection.index)}: ${causeOf(piece, rejection)}`);
  }

  private settle(progress: LoadProgress): void {
    this.unsettled.splice(0, progress.total - this.progress.total);
    this.progress = progress;
    this.options.rejects?.flush();
    this.options.onProgress('loading', progress.total, this.total as number);
  }
}
