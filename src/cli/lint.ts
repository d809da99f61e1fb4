import { existsSync, statSync } from 'node:fs';
import { type Command, InvalidArgumentError } from 'commander';
import type { LintOptions, LintResult } from '../lint/index.js';
import { isNamedBy, lintRules } from '../lint/rules.js';
import { ExitCode, type Terminal } from './terminal.js';

interface Flags extends LintOptions {
  readonly allowRelativeType?: boolean;
  readonly json?: boolean;
}

/** Makes the parser of an option that takes a path. Given twice, it is refused: commander would ignore the first. */
const pathOf =
  (kind: 'file' | 'folder') =>
  (path: string, earlier: string | undefined): string => {
    if (earlier !== undefined) throw new InvalidArgumentError('Give this option once.');
    if (!existsSync(path)) throw new InvalidArgumentError(`There is no such ${kind}.`);
    if (statSync(path).isDirectory() !== (kind === 'folder')) throw new InvalidArgumentError(`Expected a ${kind}.`);
    return path;
  };

function addRule(name: string, earlier: string[] = []): string[] {
  if (Object.keys(lintRules).some((id) => isNamedBy(id, name))) return [...earlier, name];
  throw new InvalidArgumentError('There is no such rule or group.');
}

export function addLintCommand(program: Command, terminal: Terminal): void {
  const rules = Object.entries(lintRules).map(([id, fault]) => `  ${id.padEnd(24)}${fault}`);
  program
    .command('lint')
    .description('check the catalog, OpenAPI document, schemas and examples of any RFC 9457 API, offline')
    .option('--catalog <file>', 'the problem codes, in JSON or YAML like every other file', pathOf('file'))
    .option('--openapi <file>', 'an OpenAPI 3.0 or 3.1 document', pathOf('file'))
    .option('--schema-dir <folder>', 'JSON Schemas, for the examples and for references by $id', pathOf('folder'))
    .option('--examples <folder>', 'problem bodies, or responses as { status, headers, body }', pathOf('folder'))
    .option('--baseline <file>', 'the released catalog, whose codes must keep their status and type', pathOf('file'))
    .option('--skip <ids...>', 'rules to turn off, or groups such as leak', addRule)
    .option('--allow-relative-type', 'the same as --skip type.relative')
    .option('--json', 'print the result as JSON')
    .addHelpText('after', `\nIt fails when:\n${rules.join('\n')}`)
    .action(async ({ json, allowRelativeType, skip = [], ...paths }: Flags, command: Command) => {
      if (paths.baseline && !paths.catalog) command.error('error: --baseline needs the --catalog to compare it with');
      if (Object.keys(paths).length === 0) {
        command.error('error: give at least one of --catalog, --openapi, --schema-dir and --examples');
      }
      // The linter is imported only here, because ajv and the YAML parser would slow the start of the other commands.
      const { lintContract } = await import('../lint/index.js');
      const result = lintContract({ ...paths, skip: allowRelativeType ? [...skip, 'type.relative'] : skip });
      if (json) terminal.printJson(result);
      else terminal.print(linesOf(result));
      if (!result.ok) terminal.exitCode = ExitCode.Failed;
    });
}

function linesOf({ findings, checked }: LintResult): string[] {
  const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? '' : 's'}`;
  const scope = [
    count(checked.files, 'file'),
    count(checked.codes, 'code'),
    count(checked.responses, 'error response'),
  ];
  return [
    ...findings.map(
      ({ file, line, place, rule, message }) => `${file}:${line}: ${rule}${place && ` at ${place}`}: ${message}`,
    ),
    `${count(findings.length, 'finding')} in ${scope.join(', ')}`,
  ];
}
