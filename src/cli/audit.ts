import { readFileSync } from 'node:fs';
import type { Command } from 'commander';
import { type AuditReport, type AuditResult, auditChecks, auditServer } from '../audit/index.js';
import { type AuditOptions, checkAuditOptions } from '../audit/options.js';
import { HEADERS_VARIABLE, headerOption, readHeaders, urlOption } from './connection.js';
import { ExitCode, printable, type Terminal } from './terminal.js';

interface Flags {
  readonly url: string;
  readonly header?: string[];
  readonly otherHeader?: string[];
  readonly write?: string;
  readonly maxPayloadBytes?: number;
  readonly skip?: string[];
  readonly timeoutMs?: number;
  readonly json?: boolean;
}

const OTHER_HEADERS_VARIABLE = 'ETL_CONTRACT_OTHER_HEADERS';

const flagOf: Readonly<Record<keyof AuditOptions, string>> = {
  baseUrl: '--url',
  headers: '--header',
  otherHeaders: '--other-header',
  write: 'the file of --write',
  maxPayloadBytes: '--max-payload-bytes',
  skip: '--skip',
  timeoutMs: '--timeout-ms',
};

export function addAuditCommand(program: Command, terminal: Terminal): void {
  program
    .command('audit')
    .description('check a live server against the contract, with only refused and empty batches')
    .addOption(urlOption())
    .addOption(headerOption('--header', `credentials (also from ${HEADERS_VARIABLE})`))
    .addOption(headerOption('--other-header', `those of a second principal (also from ${OTHER_HEADERS_VARIABLE})`))
    .option('--write <file>', 'also run the write checks, which store this small JSON array of valid records once')
    .option('--max-payload-bytes <count>', "the server's byte limit, if it is above 1 MiB", Number)
    .option('--skip <ids...>', 'checks to leave out, or groups such as job')
    .option('--timeout-ms <count>', 'the time limit of each request (default: 10000)', Number)
    .option('--json', 'print the report as JSON')
    .action(async (flags: Flags, command: Command) => {
      const report = await auditServer(optionsOf(flags, command, terminal));
      if (flags.json) terminal.printJson(report);
      else terminal.print(linesOf(report));
      if (!report.ok) terminal.exitCode = ExitCode.Failed;
    });
}

function optionsOf(flags: Flags, command: Command, { process }: Terminal): AuditOptions {
  try {
    const { url: baseUrl, maxPayloadBytes, skip, timeoutMs } = flags;
    const headers = readHeaders(flags.header, HEADERS_VARIABLE, process);
    if (Object.keys(headers).length === 0) throw new TypeError(`give credentials with --header or ${HEADERS_VARIABLE}`);
    const other = readHeaders(flags.otherHeader, OTHER_HEADERS_VARIABLE, process);
    const otherHeaders = flags.otherHeader || Object.keys(other).length > 0 ? other : undefined;
    const write = flags.write && new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(flags.write));
    const options = { baseUrl, headers, otherHeaders, write, maxPayloadBytes, skip, timeoutMs };
    checkAuditOptions(options, auditChecks);
    return options;
  } catch (error) {
    const inFlags = (_: string, name: keyof AuditOptions): string => flagOf[name];
    const message = (error as Error).message.replace(/^auditServer: option "(\w+)"/, inFlags);
    return command.error(`error: ${printable(message)}`);
  }
}

function labelOf({ level, outcome }: AuditResult): string {
  if (outcome === 'failed') return level === 'required' ? 'FAIL' : 'warn';
  return outcome === 'passed' ? 'pass' : 'skip';
}

function linesOf({ results, stopped }: AuditReport): string[] {
  const width = Math.max(...results.map(({ id }) => id.length));
  const shown = stopped ? results.filter(({ outcome }) => outcome !== 'skipped') : results;
  const count = (label: string): number => results.filter((result) => labelOf(result) === label).length;
  const summary = `${count('pass')} passed, ${count('FAIL')} required failed, ${count('warn')} recommended failed, ${count('skip')} skipped`;
  return [
    ...shown.flatMap((result) => [
      `${labelOf(result)}  ${result.id.padEnd(width)}  ${result.title}`,
      ...(result.message ? [`      ${result.message}`] : []),
    ]),
    stopped ? `The audit stopped. ${stopped}` : summary,
  ];
}
