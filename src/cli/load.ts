import { type Command, InvalidArgumentError } from 'commander';
import { createEtlClient, type EtlClient, EtlClientError } from '../client/index.js';
import { defaultLimits, highestLimits } from '../json/parse.js';
import { Load } from '../loader/load.js';
import { Source } from '../loader/source.js';
import { headerOption, readHeaders, urlOption } from './connection.js';
import { EXIT_FAILED, printable } from './terminal.js';

interface Flags {
  readonly url: string;
  readonly header?: string[];
  readonly label?: string;
  readonly batchSize: number;
  readonly batchBytes: number;
}

const HEADERS_VARIABLE = 'ETL_CONTRACT_HEADERS';
const BAR_WIDTH = 24;

export function addLoadCommand(program: Command): void {
  program
    .command('load')
    .description('store each record of a file once; run it again to resume')
    .argument('<file>', 'a JSON array or JSON Lines in UTF-8, or - for standard input')
    .addOption(urlOption())
    .addOption(headerOption('--header', `a request header, beside those in ${HEADERS_VARIABLE}`))
    .option('--label <name>', 'names the load; a new name stores every record again', aLabel)
    .option(
      '--batch-size <records>',
      'the most records in a request',
      aWholeNumber(1, highestLimits.maxBatchRecords),
      defaultLimits.maxBatchRecords,
    )
    .option(
      '--batch-bytes <bytes>',
      'the most bytes in a request',
      aWholeNumber('[{}]'.length, highestLimits.maxPayloadBytes),
      defaultLimits.maxPayloadBytes,
    )
    .action(runLoad);
}

function aLabel(text: string): string {
  // Most likely a shell variable that is not set.
  if (text.trim() === '') throw new InvalidArgumentError('Expected a name that is not blank.');
  return text;
}

function aWholeNumber(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from ${min} to ${max}.`);
  };
}

async function runLoad(file: string, flags: Flags, command: Command): Promise<void> {
  let client: EtlClient;
  let source: Source;
  try {
    client = createEtlClient({
      baseUrl: flags.url,
      headers: readHeaders(flags.header, HEADERS_VARIABLE),
      onRetry: ({ error, delayMs }) => warn(`retrying in ${(delayMs / 1000).toFixed(1)} s: ${error.message}`),
    });
    source = await Source.open(file === '-' ? process.stdin : file);
  } catch (error) {
    const { message, syscall } = error as NodeJS.ErrnoException;
    command.error(`error: ${printable(syscall ? `cannot read ${file}: ${message}` : message)}`);
  }

  const limits = { records: flags.batchSize, bytes: flags.batchBytes };
  const load = new Load(source, { client, limits, label: flags.label, onProgress: drawProgress });
  try {
    await load.run();
  } catch (error) {
    warn(`error: ${file}: ${explain(error as Error)}`);
    process.exitCode = EXIT_FAILED;
  } finally {
    await source.close();
  }
  showStatus('');
  console.log(summarise(load));
}

function explain(error: Error): string {
  const answer = [error, error.cause].find((candidate) => candidate instanceof EtlClientError);
  return answer?.correlationId ? `${error.message} (Correlation-Id: ${answer.correlationId})` : error.message;
}

function summarise({ total, stored, replayed }: Load): string {
  if (total === undefined) return 'Nothing was sent.';
  if (total === 0) return 'The file has no records. Nothing was sent.';
  const counts = `${total} ${total === 1 ? 'record' : 'records'}: ${stored} stored, ${replayed} already stored`;
  const left = total - stored - replayed;
  if (left > 0) return `${counts}, ${left} left. Mend the cause and run again to resume.`;
  return stored === 0 ? `${counts}. To store them again, give a new --label.` : `${counts}.`;
}

function drawProgress(phase: string, done: number, total: number): void {
  const share = Math.min(done / total, 1);
  const bar = '#'.repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH, '-');
  showStatus(`${phase} [${bar}] ${Math.floor(share * 100)}%${phase === 'loading' ? ` ${done}/${total}` : ''}`);
}

/** Replaces the last line of a terminal. A log gets nothing. */
function showStatus(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
}

function warn(text: string): void {
  showStatus('');
  console.error(printable(text));
}
