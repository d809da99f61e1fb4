// One run of the `load` command over a file. It reads the file twice: first to check all of it, and then to send it.
import { EtlLoadError } from '../client/load/error.js';
import { load } from '../client/load/load.js';
import { type EntrySource, PendingRecords } from '../client/load/pending.js';
import { noProgress } from '../client/load/progress.js';
import type { Transport } from '../client/transport.js';
import { causeOf, entryOf, FileCheck, placeOf } from './check.js';
import type { InputFile } from './input-file.js';
import { suggestRecords } from './json/unwrapper.js';
import { type FormatOptions, RecordFile } from './record-file.js';
import type { RejectsFile } from './rejects.js';
import type { RawRecord } from './splitter.js';

export interface FileLoadOptions {
  readonly format: FormatOptions;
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
  private onlyRecord: RawRecord | undefined;

  constructor(
    private readonly input: InputFile,
    private readonly options: FileLoadOptions,
  ) {}

  async run(transport: Transport): Promise<void> {
    const { label, batchSize, batchBytes, rejects, onRejected, onProgress } = this.options;
    const file = await RecordFile.open(this.input, this.options.format);
    const total = await this.check(file);
    this.total = total;
    const pending = new PendingRecords(this.entrySource(file), batchBytes);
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

  /** If the whole file is one object with an array of objects in it, this is what `--records` might name. */
  suggestedRecords(): string | undefined {
    return this.onlyRecord && !this.options.format.records ? suggestRecords(this.onlyRecord.bytes) : undefined;
  }

  /** Returns the number of records. */
  private async check(file: RecordFile): Promise<number> {
    const { batchBytes, rejects, onProgress } = this.options;
    const splitter = file.newSplitter();
    const check = new FileCheck(splitter, batchBytes - '[]'.length, rejects !== undefined);
    try {
      for await (const chunk of file.chunks()) {
        check.add(chunk);
        onProgress('checking', file.input.offset, file.input.size);
      }
      check.add();
    } finally {
      this.onlyRecord = check.onlyRecord;
    }
    if (rejects) rejects.heading = file.headingOf(splitter);
    return check.count;
  }

  private entrySource(file: RecordFile): EntrySource<RawRecord> {
    const pass = file.records();
    return {
      // Without a rejects file every record has passed the check, and `InputFile` gives the same bytes again.
      isChecked: !this.options.rejects,
      next: async (maxRecordBytes) => (await pass.next()).value?.map((record) => entryOf(record, maxRecordBytes)),
      close: () => pass.return(undefined),
    };
  }
}
