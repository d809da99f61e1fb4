// The lint reads the files that describe an API into `FileNode`s (reading/), and runs the checks in checks/ on them. Each
// check reports its findings under the id of a rule in rules.ts.
import { checkBaseline, checkCatalog, type Entry, readCatalog } from './checks/catalog.js';
import { checkExampleFile } from './checks/example-files.js';
import { checkCoverage, checkResponses } from './checks/openapi.js';
import { readResponses } from './checks/responses.js';
import { checkSchemaFolder } from './checks/schema-folder.js';
import type { Context } from './context.js';
import { Files } from './reading/files.js';
import { References } from './reading/references.js';
import { SchemaReader } from './reading/schema-reader.js';
import { Validator } from './reading/validator.js';
import { type Finding, isNamedBy, type Report } from './rules.js';

/** Each option but `skip` is the path of a file or folder, as `etl-contract lint --help` describes it. */
export interface LintOptions {
  readonly catalog?: string;
  readonly openapi?: string;
  readonly schemaDir?: string;
  readonly examples?: string;
  readonly baseline?: string;
  /** The ids of rules to turn off, or the names of groups such as `leak`. */
  readonly skip?: readonly string[];
}

export interface LintResult {
  readonly ok: boolean;
  readonly checked: { readonly files: number; readonly codes: number; readonly responses: number };
  /** The findings are sorted by file and line. */
  readonly findings: readonly Finding[];
}

/** Checks the files that describe an RFC 9457 API, each by itself and against the others. */
export function lintContract(options: LintOptions): LintResult {
  // A finding in a response that many operations share is reported only once.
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
