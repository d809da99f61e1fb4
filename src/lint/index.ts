import { checkBaseline, checkCatalog, type Entry, readCatalog } from './catalog.js';
import type { Context } from './context.js';
import { checkExampleFile } from './example-files.js';
import { Files } from './files.js';
import { checkCoverage, checkResponses } from './openapi.js';
import { References } from './references.js';
import { readResponses } from './responses.js';
import { type Finding, isNamedBy, type Report } from './rules.js';
import { checkSchemaFolder } from './schema-folder.js';
import { SchemaReader } from './schema-reader.js';
import { Validator } from './validator.js';

export interface LintOptions {
  readonly catalog?: string;
  readonly openapi?: string;
  readonly schemaDir?: string;
  readonly examples?: string;
  readonly baseline?: string;
  /** Ids of rules to turn off, or groups such as `leak`. */
  readonly skip?: readonly string[];
}

export interface LintResult {
  readonly ok: boolean;
  readonly checked: { readonly files: number; readonly codes: number; readonly responses: number };
  /** By file and line. */
  readonly findings: readonly Finding[];
}

/** Checks the files that describe an RFC 9457 API, each by itself and against the others. */
export function lintContract(options: LintOptions): LintResult {
  // What many operations share is reported once.
  const found = new Map<string, Finding>();
  const report: Report = (rule, { file, line, place }, message) =>
    void found.set(JSON.stringify([rule, file, place, message]), { rule, file, line, place, message });

  const files = new Files(report);
  const references = new References(files, report);
  const context: Context = {
    report,
    references,
    schemas: new SchemaReader(references),
    validator: new Validator(references, report),
  };
  const entriesOf = (file: string): Entry[] => {
    const root = files.read(file);
    return root ? readCatalog(root, report) : [];
  };

  const entries = options.catalog ? entriesOf(options.catalog) : [];
  checkCatalog(context, entries);
  if (options.baseline && entries.length > 0) checkBaseline(report, entries, entriesOf(options.baseline));

  const schemaFolder = options.schemaDir ? files.readFolder(options.schemaDir) : [];
  const document = options.openapi ? files.read(options.openapi) : undefined;
  for (const root of document ? [document, ...schemaFolder] : schemaFolder) references.learnIds(root);
  checkSchemaFolder(context, entries, schemaFolder);

  const responses = document && readResponses(context, document);
  if (responses) {
    checkResponses(context, entries, responses);
    checkCoverage(context, entries, responses);
  }
  for (const root of options.examples ? files.readFolder(options.examples) : []) {
    checkExampleFile(context, { entries, responses: responses ?? [], schemaFolder }, root);
  }

  const findings = [...found.values()]
    .filter(({ rule }) => !options.skip?.some((name) => isNamedBy(rule, name)))
    .sort((a, b) => a.file.localeCompare(b.file, 'en') || a.line - b.line);
  const checked = { files: files.count, codes: entries.length, responses: responses?.length ?? 0 };
  return { ok: findings.length === 0, checked, findings };
}
