import { fstatSync, type Stats, statSync } from 'node:fs';
import { type Command, InvalidArgumentError } from 'commander';
import { EtlClientError } from '../client/error.js';
import { type EtlClientOptions, MIN_BATCH_BYTES } from '../client/options.js';
import { Transport } from '../client/transport.js';
import { defaultLimits, highestLimits } from '../json/parse.js';
import { FileLoad } from '../loader/file-load.js';
import { InputFile } from '../loader/input-file.js';
import { nodeExchange } from '../loader/node-exchange.js';
import type { FormatOptions } from '../loader/record-file.js';
import { RejectsFile } from '../loader/rejects.js';
import { HEADERS_VARIABLE, headerOption, readHeaders, urlOption } from './connection.js';
import { addFormatOptions } from './file-format.js';
import { ExitCode, printable, type Terminal } from './terminal.js';

interface Flags extends FormatOptions {
  readonly url: string;
  readonly header?: string[];
  readonly label?: string;
  readonly rejects?: string;
  readonly batchSize: number;
  readonly batchBytes: number;
}

const BAR_WIDTH = 24;

export function addLoadCommand(program: Command, terminal: Terminal): void {
  const load = program
    .command('load')
    .description('store each record of a file once; run it again to resume')
    .argument('<file>', 'CSV, TSV, JSON Lines or JSON, which may be gzipped; - for standard input')
    .addOption(urlOption())
    .addOption(headerOption('--header', `a request header, beside those in ${HEADERS_VARIABLE}`))
    .option('--label <name>', 'required: the same name resumes a load, and a new one stores every record', aLabel)
    .option('--rejects <file>', 'skip bad records, write them to this file, and exit with 3 if there were any')
    .option(
      '--batch-size <records>',
      'the most records in a request',
      aWholeNumber(1, highestLimits.maxBatchRecords),
      defaultLimits.maxBatchRecords,
    )
    .option(
      '--batch-bytes <bytes>',
      'the most bytes in a request',
      aWholeNumber(MIN_BATCH_BYTES, highestLimits.maxPayloadBytes),
      defaultLimits.maxPayloadBytes,
    )
    .action((file: string, flags: Flags, command: Command) => runLoad(file, flags, command, terminal));
  addFormatOptions(load);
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

async function runLoad(file: string, flags: Flags, command: Command, terminal: Terminal): Promise<void> {
  const { label = command.error(noLabel()), batchSize, batchBytes } = flags;
  let transport: Transport;
  let input: InputFile;
  let rejects: RejectsFile | undefined;
  try {
    transport = new Transport(clientOptions(flags, terminal), nodeExchange);
    const stats = file === '-' ? stdinStats(terminal) : statSync(file);
    if (stats?.isDirectory()) throw new TypeError(`${file} is a folder`);
    if (flags.rejects !== undefined) rejects = await RejectsFile.open(flags.rejects, stats);
    input = await InputFile.open(file === '-' ? terminal.process.stdin : file);
  } catch (error) {
    command.error(`error: ${printable((error as Error).message)}`);
  }

  const load = new FileLoad(input, {
    format: flags,
    label,
    batchSize,
    batchBytes,
    rejects,
    onRejected: (message) => terminal.warn(`rejected: ${file}: ${message}`),
    onProgress: (phase, done, total) => terminal.showStatus(progressBar(phase, done, total)),
  });
  try {
    await load.run(transport);
    if (load.progress.rejectedCount > 0) {
      terminal.warn(
        `These rejections are final for this label. Mend the cause, and load ${flags.rejects} under a new --label.`,
      );
      terminal.exitCode = ExitCode.Rejected;
    }
  } catch (error) {
    terminal.warn(`error: ${file}: ${explain(error as Error)}`);
    terminal.exitCode = ExitCode.Failed;
  } finally {
    await rejects?.close();
    await input.close();
  }
  const member = terminal.exitCode === ExitCode.Ok ? undefined : load.suggestedRecords();
  if (member) terminal.warn(`The file was read as one record. If it holds the records, give --records ${member}.`);
  terminal.showStatus('');
  terminal.print([summarise(load)]);
}

function stdinStats({ process: { stdin } }: Terminal): Stats | undefined {
  return stdin.fd === undefined ? undefined : fstatSync(stdin.fd);
}

function noLabel(): string {
  const today = new Date().toISOString().slice(0, 10);
  return (
    `error: name this load with --label, such as --label orders-${today}\n` +
    'The same label resumes a load, and a new one stores every record. Only you can know which is meant.'
  );
}

function clientOptions({ url, header }: Flags, terminal: Terminal): EtlClientOptions {
  let headers = readHeaders(header, HEADERS_VARIABLE, terminal.process);
  return {
    baseUrl: url,
    headers({ refresh }) {
      // Another program may have put a new token into a header file.
      if (refresh) headers = readHeaders(header, HEADERS_VARIABLE, terminal.process);
      return headers;
    },
    onRetry: ({ error, delayMs }) => terminal.warn(`retrying in ${(delayMs / 1000).toFixed(1)} s: ${error.message}`),
  };
}

function explain({ message, cause }: Error): string {
  if (!(cause instanceof EtlClientError)) return message;
  if (cause.errorCode === 'headers_failed') return `after a 401, ${(cause.cause as Error).message}`;
  return cause.correlationId ? `${message} (Correlation-Id: ${cause.correlationId})` : message;
}

function summarise({ total, progress }: FileLoad): string {
  if (total === undefined) return 'Nothing was sent.';
  if (total === 0) return 'The file has no records. Nothing was sent.';
  const { accepted, inserted, updated, unchanged, alreadyStored, rejectedCount } = progress;
  // Without a receipt that divides them up, accepted records count as "stored".
  const stored = accepted - inserted - updated - unchanged;
  const left = total - progress.total;
  const counts = [
    stored < accepted && `${inserted} inserted, ${updated} updated, ${unchanged} unchanged`,
    (stored > 0 || accepted === 0) && `${stored} stored`,
    `${alreadyStored} already stored`,
    rejectedCount > 0 && `${rejectedCount} rejected`,
    left > 0 && `${left} left`,
  ];
  const summary = `${total} ${total === 1 ? 'record' : 'records'}: ${counts.filter(Boolean).join(', ')}.`;
  if (left > 0) return `${summary} Mend the cause and run again to resume.`;
  return accepted === 0 && alreadyStored > 0 ? `${summary} To store them again, give a new --label.` : summary;
}

function progressBar(phase: string, done: number, total: number): string {
  const share = Math.min(done / total, 1);
  const bar = '#'.repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH, '-');
  return `${phase} [${bar}] ${Math.floor(share * 100)}%${phase === 'loading' ? ` ${done}/${total}` : ''}`;
}
