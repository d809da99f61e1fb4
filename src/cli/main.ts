#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { addAuditCommand } from './audit.js';
import { addLintCommand } from './lint.js';
import { addLoadCommand } from './load.js';
import { EXIT_FAILED, EXIT_MISUSE, printable } from './terminal.js';

const program = new Command('etl-contract')
  .description('Load files into, and check, APIs that keep the ETL contract.')
  .version(manifest.version)
  .showHelpAfterError('(add --help for usage)')
  .exitOverride();
addLoadCommand(program);
addLintCommand(program);
addAuditCommand(program);

program.parseAsync().catch((error: unknown) => {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT_MISUSE;
  } else {
    console.error(`error: ${printable(error instanceof Error ? error.message : String(error))}`);
    process.exitCode = EXIT_FAILED;
  }
});
