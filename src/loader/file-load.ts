// One run of the `load` command over a file. It reads the file twice: first to check all of it, and then to send it.
import { EtlLoadError } from '../client/load/error.js';
import { load } from '../client/load/load.js';
import { type EntrySource, PendingRecords } from '../client/load/pending.js';
import { noProgress } from '../client/load/progress.js';
import type { Transport } from '../client/transport.js';
import { causeOf, entryOf, FileCheck, placeOf } from './check.js';
import type { InputFile } from './input-file.js';
import type { RejectsFile } from './rejects.js';
import { type RawRecord, Splitter } from './splitter.js';

export interface FileLoadOptions {
  readonly label: string;
  readonly batchSize: number;
  readonly batchBytes: number;
  /** If there is a rejects file, bad records are skipped and written to it. */
  readonly rejects: RejectsFile | undefined;
  readonly onRejected: (message: string) => void;
  readonly onProgress: (phase: 'checking' | 'loading', done: number, total: number) => void;
}

/** `total` and `progress` say how far the run got, also after it has failed. */
export class FileLoad {
  /** The number of records in the file, once all of it has been checked. */
  total: number | undefined;
  progress = noProgress;

  constructor(
    private readonly file: InputFile,
    private readonly options: FileLoadOptions,
  ) {}

  async run(transport: Transport): Promise<void> {
    const { label, batchSize, batchBytes, rejects, onRejected, onProgress } = this.options;
    const total = await this.check();
    this.total = total;
    const pending = new PendingRecords(this.entrySource(), batchBytes);
    try {
      await load(transport, pending, {
        label,
        batchSize,
        onInvalid: rejects && 'skip',
        onRejected(rejection, record) {
          rejects?.add(record);
          onRejected(`${placeOf(record, rejection.index)}: ${causeOf(record, rejection)}`);
        },
        onProgress: (progress) => {
          this.progress = progress;
          rejects?.flush();
          onProgress('loading', progress.total, total);
        },
      });
      await rejects?.finish();
    } catch (error) {
      if (!(error instanceof EtlLoadError)) throw error;
      const ends = new Set([error.index, error.index + error.count - 1]);
      const place = [...ends]
        .map((index) => placeOf(pending.at(index - pending.firstIndex).record, index))
        .join(' to ');
      throw new Error(`${place}: ${error.reason.replace("onInvalid: 'skip'", '--rejects')}`, { cause: error });
    }
  }

  /** Returns the number of records. */
  private async check(): Promise<number> {
    const { file, options } = this;
    const check = new FileCheck(options.batchBytes - '[]'.length, options.rejects !== undefined);
    for await (const chunk of file.chunks()) {
      check.add(chunk);
      options.onProgress('checking', file.offset, file.size);
    }
    check.add();
    return check.count;
  }

  private entrySource(): EntrySource<RawRecord> {
    const chunks = this.file.chunks();
    const splitter = new Splitter();
    let hasEnded = false;
    return {
      // Without a rejects file every record has passed the check, and `InputFile` gives the same bytes again.
      isChecked: !this.options.rejects,
      async next(maxRecordBytes) {
        if (hasEnded) return undefined;
        const { done = false, value: chunk } = await chunks.next();
        hasEnded = done;
        return splitter.split(chunk).map((record) => entryOf(record, maxRecordBytes));
      },
      close: () => chunks.return(undefined),
    };
  }
}
