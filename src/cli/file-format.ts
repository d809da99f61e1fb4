// The flags of `load` that say how to read its file.
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { OptionRule } from '../internal/options.js';
import { csvRules } from '../loader/csv/options.js';

export function addFormatOptions(command: Command): void {
  const records = new Option('--records <name>', 'the member that holds the array, if the file is one JSON object');
  command
    .optionsGroup('Reading the file:')
    .option('--encoding <name>', 'such as windows-1252 or utf-16le (default: utf-8)', (text) =>
      checked(text, csvRules.encoding),
    )
    .option('--delimiter <character>', 'what is between the cells of CSV (default: as the header shows)', (text) =>
      checked(/^(tab|\\t)$/i.test(text) ? '\t' : text, csvRules.delimiter),
    )
    .option('--skip-lines <count>', 'how many lines stand above the header of CSV', (text) =>
      checked(/^\d+$/.test(text) ? Number(text) : text, csvRules.skipLines),
    )
    .option('--null-text <text>', 'how CSV writes a missing value, such as NULL, \\N or ""')
    .option('--json-columns <names>', 'the columns of CSV that hold JSON, such as qty,tags', addNames)
    .addOption(records.conflicts(['delimiter', 'skipLines', 'nullText', 'jsonColumns']));
}

function checked<Value>(value: Value, rule: OptionRule): Value {
  const expected = rule(value);
  if (expected) throw new InvalidArgumentError(`Expected ${expected}.`);
  return value;
}

function addNames(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(',').map((name) => name.trim())];
}
