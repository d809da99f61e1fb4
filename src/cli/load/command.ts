// The `load` command. It opens the files, runs a `FileLoad`, and prints what messages.ts has to say about it.
import { fstatSync, type Stats, statSync } from 'node:fs';
import type { Command } from 'commander';
import type { EtlClientOptions } from '../../client/options.js';
import { Transport } from '../../client/transport.js';
import { FileLoad, FileLoadError } from '../../loader/file-load.js';
import { InputFile } from '../../loader/input-file.js';
import { nodeExchange } from '../../loader/node-exchange.js';
import { RejectsFile } from '../../loader/rejects.js';
import { HEADERS_VARIABLE, readHeaders } from '../connection.js';
import { ExitCode, printable, type Terminal } from '../terminal.js';
import { addFlags, type Flags, misuseOf } from './flags.js';
import { explain, progressBar, progressLine } from './messages.js';
import { summarise } from './summary.js';

export function addLoadCommand(program: Command, terminal: Terminal): void {
  const load = program
    .command('load')
    .description('store each record of a file once; run it again to resume')
    .argument('<file>', 'CSV, TSV, JSON Lines or JSON, which may be gzipped; - for standard input')
    .action((file: string, flags: Flags, command: Command) => runLoad(file, flags, command, terminal));
  addFlags(load);
}

async function runLoad(file: string, flags: Flags, command: Command, terminal: Terminal): Promise<void> {
  const misuse = misuseOf(flags);
  if (misuse) command.error(`error: ${misuse}`);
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
    ...flags,
    format: flags,
    label: flags.label ?? '',
    snapshot: flags.snapshot && { maxMissing: flags.maxMissing },
    rejects,
    onRejected: (message) => terminal.warn(`rejected: ${file}: ${message}`),
    onNote: (message) => terminal.warn(`note: ${file}: ${message}`),
    onChecked: (bytes, size) => terminal.showStatus(progressBar('checking', bytes, size)),
    onProgress: (progress, total) => terminal.showStatus(progressLine(progress, total)),
  });
  let failure: Error | undefined;
  try {
    await load.run(transport);
    if (load.progress.rejectedCount > 0) terminal.exitCode = ExitCode.Rejected;
  } catch (error) {
    failure = error as Error;
    for (const message of explain(failure)) terminal.warn(`error: ${file}: ${message}`);
    terminal.exitCode = ExitCode.Failed;
  } finally {
    await rejects?.close();
    await input.close();
  }
  if (terminal.exitCode === ExitCode.Rejected && !flags.dryRun) {
    terminal.warn(
      `These rejections are final for this label. Mend the cause, and load ${flags.rejects} under a new --label.`,
    );
  }
  const member = terminal.exitCode === ExitCode.Ok ? undefined : load.suggestedRecords();
  if (member) terminal.warn(`The file was read as one record. If it holds the records, give --records ${member}.`);
  terminal.showStatus('');
  terminal.print(summarise(load, flags, failure instanceof FileLoadError ? failure.cause : undefined));
}

function stdinStats({ process: { stdin } }: Terminal): Stats | undefined {
  return stdin.fd === undefined ? undefined : fstatSync(stdin.fd);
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
