import { Command, CommanderError } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { addAuditCommand } from './audit.js';
import { addLintCommand } from './lint.js';
import { addLoadCommand } from './load/command.js';
import { ExitCode, type ProcessLike, Terminal } from './terminal.js';

/** Runs the `etl-contract` command with these arguments, and returns its exit code. */
export async function runCli(args: readonly string[], process: ProcessLike): Promise<number> {
  const terminal = new Terminal(process);
  const program = new Command('etl-contract')
    .description('Load files into, and check, APIs that keep the ETL contract.')
    .version(manifest.version)
    .showHelpAfterError('(add --help for usage)')
    .configureOutput({ writeOut: (text) => process.stdout.write(text), writeErr: (text) => process.stderr.write(text) })
    .exitOverride();
  addLoadCommand(program, terminal);
  addLintCommand(program, terminal);
  addAuditCommand(program, terminal);

  try {
    await program.parseAsync(args, { from: 'user' });
    return terminal.exitCode;
  } catch (error) {
    // Commander has already printed its own errors. It also throws one after --help and --version.
    if (error instanceof CommanderError) return error.exitCode === 0 ? ExitCode.Ok : ExitCode.Misuse;
    terminal.warn(`error: ${error instanceof Error ? error.message : String(error)}`);
    return ExitCode.Failed;
  }
}
