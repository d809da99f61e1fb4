import type { References } from './reading/references.js';
import type { SchemaReader } from './reading/schema-reader.js';
import type { Validator } from './reading/validator.js';
import type { Report } from './rules.js';

/** What the checks of one run share. */
export interface Context {
  readonly report: Report;
  readonly references: References;
  readonly schemas: SchemaReader;
  readonly validator: Validator;
}
