// The flags of `load`, and the combinations of them that make no sense.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { MIN_BATCH_BYTES } from '../../client/options.js';
import { defaultLimits, highestLimits } from '../../json/parse.js';
import type { FormatOptions } from '../../loader/record-file.js';
import { HEADERS_VARIABLE, headerOption, urlOption } from '../connection.js';
import { addFormatOptions } from '../file-format.js';

export interface Flags extends FormatOptions {
  readonly url: string;
  readonly header?: string[];
  readonly label?: string;
  readonly rejects?: string;
  readonly maxRejects?: number;
  readonly dryRun?: true;
  /** `--snapshot` implies it. */
  readonly atomic?: true;
  readonly snapshot?: true;
  readonly maxMissing?: number;
  readonly batchSize?: number;
  readonly batchBytes: number;
}

export function addFlags(command: Command): void {
  const aCount = aWholeNumber(0, Number.MAX_SAFE_INTEGER);
  const snapshot = new Option('--snapshot', 'as --atomic, and remove your rows that the file does not have');
  command
    .addOption(urlOption())
    .addOption(headerOption('--header', `a request header, beside those in ${HEADERS_VARIABLE}`))
    .option('--label <name>', 'required: the same name resumes a load, and a new one stores every record', aLabel)
    .option('--rejects <file>', 'skip bad records, write them to this file, and exit with 3 if there were any')
    .option('--max-rejects <count>', 'stop once more records than this have been rejected', aCount)
    .option('--dry-run', 'store nothing, and tell what would become of the records; needs no label')
    .option('--atomic', 'store all records in one commit, or none')
    .addOption(snapshot.implies({ atomic: true }))
    .option('--max-missing <count>', 'the most rows that --snapshot may remove (default: a fifth of yours)', aCount)
    .option(
      '--batch-size <records>',
      `the most records in a request (default: ${defaultLimits.maxBatchRecords})`,
      aWholeNumber(1, highestLimits.maxBatchRecords),
    )
    .option(
      '--batch-bytes <bytes>',
      'the most bytes in a request',
      aWholeNumber(MIN_BATCH_BYTES, highestLimits.maxPayloadBytes),
      defaultLimits.maxPayloadBytes,
    );
  addFormatOptions(command);
}

/** Says what is wrong with these flags together, if anything is. */
export function misuseOf({
  label,
  rejects,
  maxRejects,
  dryRun,
  atomic,
  snapshot,
  maxMissing,
}: Flags): string | undefined {
  const skips = dryRun || rejects !== undefined;
  if (atomic && (skips || maxRejects !== undefined)) {
    const flag = snapshot ? '--snapshot' : '--atomic';
    return (
      `${flag} is all or nothing, so it takes neither --rejects, --max-rejects nor --dry-run\n` +
      `To find bad records first, run with --dry-run and without ${flag}. Mend them, and then run with ${flag}.`
    );
  }
  if (maxRejects !== undefined && !skips) return '--max-rejects needs --rejects or --dry-run';
  if (maxMissing !== undefined && !snapshot) return '--max-missing needs --snapshot';
  if (label !== undefined || dryRun) return undefined;
  return (
    `name this load with --label, such as --label orders-${new Date().toISOString().slice(0, 10)}\n` +
    'The same label resumes a load, and a new one stores every record. Only you can know which is meant.'
  );
}

function aLabel(text: string): string {
  // A blank label most likely comes from a shell variable that is not set.
  if (text.trim() === '') throw new InvalidArgumentError('Expected a name that is not blank.');
  return text;
}

function aWholeNumber(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from ${min} to ${max}.`);
  };
}
