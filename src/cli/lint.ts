import { existsSync, statSync } from 'node:fs';
import { type Command, InvalidArgumentError } from 'commander';
import { type LintOptions, type LintResult, lintContract } from '../lint/index.js';
import { lintRules } from '../lint/rules.js';
import { EXIT_FAILED, printable } from './terminal.js';

/** Parses a path. A second one is refused, since the first would go unchecked without a word. */
const pathOf =
  (kind: 'file' | 'folder') =>
  (path: string, earlier: string | undefined): string => {
    if (earlier !== undefined) throw new InvalidArgumentError('Give this option once.');
    if (!existsSync(path)) throw new InvalidArgumentError(`There is no such ${kind}.`);
    if (statSync(path).isDirectory() !== (kind === 'folder')) throw new InvalidArgumentError(`Expected a ${kind}.`);
    return path;
  };

export function addLintCommand(program: Command): void {
  const rules = Object.entries(lintRules).map(([id, fault]) => `  ${id.padEnd(24)}${fault}`);
  program
    .command('lint')
    .description('check the catalog, OpenAPI document, schemas and examples of any RFC 9457 API, offline')
    .requiredOption('--catalog <file>', 'the problem codes, in JSON or YAML like every other file', pathOf('file'))
    .option('--openapi <file>', 'an OpenAPI 3.0 or 3.1 document', pathOf('file'))
    .option('--schema-dir <folder>', 'JSON Schemas, for the examples and for references by $id', pathOf('folder'))
    .option('--examples <folder>', 'problem bodies, or responses as { status, headers, body }', pathOf('folder'))
    .option('--baseline <file>', 'the released catalog, whose codes must keep their status and type', pathOf('file'))
    .option('--allow-relative-type', 'accept a type such as /problems/not-found')
    .option('--json', 'print the result as JSON')
    .addHelpText('after', `\nIt fails when:\n${rules.join('\n')}`)
    .action((options: LintOptions & { json?: boolean }) => {
      const result = lintContract(options);
      console.log(options.json ? JSON.stringify(result, null, 2) : linesOf(result).map(printable).join('\n'));
      if (!result.ok) process.exitCode = EXIT_FAILED;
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
