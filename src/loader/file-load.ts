// One run of the `load` command over a file. It reads the file twice: first to check all of it, and then to send it.

import { describeFault, recordIndexOf } from '../client/faults.js';
import { EtlLoadError } from '../client/load/error.js';
import { load } from '../client/load/load.js';
import { MAX_PARTS } from '../client/load/part-uploader.js';
import { type EntrySource, PendingRecords } from '../client/load/pending.js';
import { type LoadProgress, noProgress } from '../client/load/progress.js';
import type { LoadOptions } from '../client/options.js';
import type { Transport } from '../client/transport.js';
import { defaultLimits } from '../json/parse.js';
import { idAdvice, jsonCellsAdvice } from './advice.js';
import { causeOf, entryOf, FileCheck, placeOf } from './check.js';
import type { InputFile } from './input-file.js';
import { suggestRecords } from './json/unwrapper.js';
import { type FormatOptions, RecordFile } from './record-file.js';
import type { RejectsFile } from './rejects.js';
import type { RawRecord } from './splitter.js';

export interface FileLoadOptions extends Pick<LoadOptions, 'label' | 'dryRun' | 'atomic' | 'snapshot' | 'batchSize'> {
  readonly format: FormatOptions;
  readonly batchBytes: number;
  /** If there is a rejects file, bad records are skipped and written to it. */
  readonly rejects: RejectsFile | undefined;
  /** The load stops after the batch with which more records than this have been rejected. */
  readonly maxRejects?: number | undefined;
  readonly onRejected: (message: string) => void;
  /** Gets a warning that does not stop the load. */
  readonly onNote: (message: string) => void;
  readonly onChecked: (bytes: number, size: number) => void;
  readonly onProgress: (progress: LoadProgress, total: number) => void;
}

/** The server or the network has stopped the load. Each of `messages` starts with its lines of the file, if it has any. */
export class FileLoadError extends Error {
  constructor(
    readonly messages: readonly string[],
    override readonly cause: EtlLoadError,
  ) {
    super(messages[0]);
  }
}

/** The client's messages name its options, which the command knows by other names. */
const FLAGS: Readonly<Record<string, string>> = {
  "onInvalid: 'skip'": '--rejects',
  batchSize: '--batch-size',
  batchBytes: '--batch-bytes',
};

const SAMPLE_RECORDS = 1000;

/** The usual batch size, or the smallest multiple of it with which this many records fit into the parts of one load. */
function partSizeFor(total: number): number {
  const usual = defaultLimits.maxBatchRecords;
  return usual * Math.max(Math.ceil(total / (usual * MAX_PARTS)), 1);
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

  private get isSkipping(): boolean {
    return this.options.rejects !== undefined || this.options.dryRun === true;
  }

  async run(transport: Transport): Promise<void> {
    const { format, batchBytes, rejects, maxRejects = Infinity, onRejected, onProgress } = this.options;
    const { label, dryRun, atomic, snapshot } = this.options;
    const file = await RecordFile.open(this.input, format);
    const total = await this.check(file);
    this.total = total;
    if (file.format === 'csv') await this.noteJsonCells(file);
    const pending = new PendingRecords(this.entrySource(file), batchBytes, total);
    try {
      await load(transport, pending, {
        ...{ label, dryRun, atomic, snapshot },
        batchSize: this.options.batchSize ?? (atomic ? partSizeFor(total) : undefined),
        onInvalid: rejects && 'skip',
        onRejected(rejection, record) {
          rejects?.add(record);
          onRejected(`${placeOf(record, rejection.index)}: ${causeOf(record, rejection)}`);
        },
        onProgress: (progress) => {
          this.progress = progress;
          rejects?.flush();
          onProgress(progress, total);
          if (progress.rejectedCount > maxRejects)
            throw new Error(`More records were rejected than --max-rejects ${maxRejects} allows.`);
        },
      });
      await rejects?.finish();
    } catch (error) {
      if (!(error instanceof EtlLoadError)) throw error;
      throw new FileLoadError(await this.messagesFor(error, file, pending), error);
    }
  }

  /** An atomic load names every record that the server has named. Any other load stops at the first. */
  private async messagesFor(
    error: EtlLoadError,
    file: RecordFile,
    pending: PendingRecords<RawRecord>,
  ): Promise<string[]> {
    const reason = error.reason.replace(/onInvalid: 'skip'|batchSize|batchBytes/g, (option) => FLAGS[option] as string);
    if (error.count === 0) return [reason];
    const named = this.options.atomic ? error.errors.filter((each) => recordIndexOf(each) !== undefined) : [];
    if (named.length === 0) {
      const ends = new Set([error.index, error.index + error.count - 1]);
      const recordAt = (index: number): RawRecord => pending.at(index - pending.firstIndex).record;
      const places = [...ends].map((index) => placeOf(recordAt(index), index));
      const advice = error.count === 1 ? idAdvice(recordAt(error.index), error.errors[0] ?? {}) : undefined;
      return [`${places.join(' to ')}: ${advice ?? reason}`];
    }
    const indexes = named.map(recordIndexOf) as number[];
    // The file may have been replaced while the job ran, and then only the indexes are known.
    const records = await file.recordsAt(indexes).catch(() => undefined);
    return indexes.map((index, at) => {
      const [record, fault = {}] = [records?.get(index), named[at]];
      return record
        ? `${placeOf(record, index)}: ${causeOf(record, fault)}`
        : `index ${index}: ${describeFault(fault)}`;
    });
  }

  /** If the whole file is one object with an array of objects in it, this is what `--records` might name. */
  suggestedRecords(): string | undefined {
    return this.onlyRecord && !this.options.format.records ? suggestRecords(this.onlyRecord.bytes) : undefined;
  }

  /** Returns the number of records. */
  private async check(file: RecordFile): Promise<number> {
    const { batchBytes, rejects, atomic, onChecked } = this.options;
    const remedy = atomic
      ? 'Mend it. A run with --dry-run alone names all bad records.'
      : 'Mend it, or set it aside with --rejects.';
    const splitter = file.newSplitter();
    const check = new FileCheck(splitter, batchBytes - '[]'.length, this.isSkipping, remedy);
    try {
      for await (const chunk of file.chunks()) {
        check.add(chunk);
        onChecked(file.input.offset, file.input.size);
      }
      check.add();
    } finally {
      this.onlyRecord = check.onlyRecord;
    }
    if (rejects) rejects.heading = file.headingOf(splitter);
    return check.count;
  }

  /** It looks only at the start of the file. */
  private async noteJsonCells(file: RecordFile): Promise<void> {
    for await (const records of file.records()) {
      const advice = jsonCellsAdvice(records.slice(0, SAMPLE_RECORDS));
      if (advice) this.options.onNote(advice);
      if (records.length > 0) return;
    }
  }

  private entrySource(file: RecordFile): EntrySource<RawRecord> {
    const pass = file.records();
    return {
      // Unless bad records are skipped, every record has passed the check, and `InputFile` gives the same bytes again.
      isChecked: !this.isSkipping,
      next: async (maxRecordBytes) => (await pass.next()).value?.map((record) => entryOf(record, maxRecordBytes)),
      close: () => pass.return(undefined),
    };
  }
}
