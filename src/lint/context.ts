import type { References } from './references.js';
import type { Report } from './rules.js';
import type { SchemaReader } from './schema-reader.js';
import type { Validator } from './validator.js';

/** What the rules of one run share. */
export interface Context {
  readonly report: Report;
  readonly references: References;
  readonly schemas: SchemaReader;
  readonly validator: Validator;
}
