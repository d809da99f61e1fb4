// The CSV reader of the `load` command, for programs. It is the subpath `etl-contract/csv`, and apart from the client
// because it needs Node.js.
import { Readable } from 'node:stream';
import { checkEntries, joinBatch } from '../client/load/entries.js';
import { aFunction, checkOptions } from '../internal/options.js';
import type { JsonObject } from '../json/exact-number.js';
import { highestLimits, parseJsonArray } from '../json/parse.js';
import { BadFile } from './bad-file.js';
import { causeOf, entryOf } from './check.js';
import { type CsvOptions, csvRules } from './csv/options.js';
import { InputFile } from './input-file.js';
import { RecordFile } from './record-file.js';
import type { RawRecord } from './splitter.js';

/** A row that cannot be a record, such as one with too few cells. */
export interface BadRow {
  /** The line on which it starts, from 1. */
  readonly line: number;
  /** The row as it stands in the file, with its line end. */
  readonly text: string;
  readonly reason: string;
}

export interface ReadCsvOptions extends CsvOptions {
  /** If this is given, bad rows are passed to it and left out. Otherwise one of them fails the whole file. */
  readonly onBadRow?: ((row: BadRow) => unknown) | undefined;
}

/**
 * Gives a record for each row of a CSV or TSV file, which may be gzipped. `input` is a path, or a stream of bytes. The
 * whole file is checked before the first record, so nothing of a broken file is loaded.
 */
export function readCsv(
  input: string | AsyncIterable<Uint8Array>,
  options: ReadCsvOptions = {},
): AsyncGenerator<JsonObject, void, undefined> {
  checkOptions('readCsv', options, { ...csvRules, onBadRow: aFunction });
  if (typeof input !== 'string' && !input?.[Symbol.asyncIterator]) {
    throw new TypeError('readCsv: expected a path, or a stream of bytes');
  }
  // A stream may fail before it is read, which would end the process. Reading it then throws the same error.
  if (input instanceof Readable) input.on('error', () => {});
  return read(input, options);
}

async function* read(
  source: string | AsyncIterable<Uint8Array>,
  options: ReadCsvOptions,
): AsyncGenerator<JsonObject, void, undefined> {
  const input = await InputFile.open(source);
  try {
    const file = RecordFile.csv(input, options);
    for await (const records of file.records()) {
      const [bad] = options.onBadRow ? [] : sortOut(records).bad;
      if (bad) throw new BadFile(`line ${bad.line}: ${bad.reason}.`);
    }
    for await (const records of file.records()) {
      const { good, bad } = sortOut(records);
      for (const row of bad) await options.onBadRow?.(row);
      yield* parseJsonArray(joinBatch(good)) as JsonObject[];
    }
  } catch (error) {
    throw error instanceof BadFile ? new BadFile(withOptionNames(error.message)) : error;
  } finally {
    await input.close();
  }
}

function sortOut(records: readonly RawRecord[]): { good: { bytes: Uint8Array }[]; bad: BadRow[] } {
  const entries = records.map((record) => entryOf(record, highestLimits.maxPayloadBytes));
  checkEntries(entries);
  const bad = entries.flatMap(({ record, fault }) =>
    fault ? [{ line: record.line, text: String(record.row), reason: withOptionNames(causeOf(record, fault)) }] : [],
  );
  return { good: entries.filter(({ fault }) => !fault), bad };
}

/** The messages are written for the command, so they name its flags. */
const withOptionNames = (message: string): string =>
  message
    .replaceAll('--skip-lines', 'skipLines')
    .replaceAll('--json-columns', 'jsonColumns')
    .replace(/--(?=encoding|delimiter)/g, '');
