/** Every rule of the lint, with the case in which it fails. The ids stay the same between releases. */
export const lintRules = {
  'file.unreadable': 'a file is not JSON or YAML in UTF-8',
  'file.repeated-key': 'an object has a key twice',
  'folder.empty': 'a folder has no JSON or YAML file',
  'catalog.invalid': 'a catalog is empty, or an entry lacks a code or an error status',
  'code.repeated': 'a code is defined twice',
  'type.ambiguous': 'one type has two meanings',
  'type.relative': 'a type is a relative URI',
  'openapi.invalid': 'a document is not OpenAPI 3 or has no operation',
  'openapi.missing-code': 'no response has a code of the catalog',
  'openapi.media-type': 'an error response is not application/problem+json',
  'ref.unresolved': 'a reference leads nowhere, or to a URL',
  'schema.invalid': 'a schema cannot be compiled',
  'example.schema': 'an example fails its schema',
  'example.members': 'an example lacks type, title or status',
  'example.envelope': 'an example is wrapped in an envelope',
  'example.status': 'an example disagrees with its HTTP status',
  'example.type': 'an example has another type than the catalog gives its code',
  'example.media-type': 'a recorded error response is not application/problem+json',
  'delay.missing': 'a 429, 503 or 504 gives no delay in whole seconds',
  'leak.stack-trace': 'a body holds a stack trace',
  'leak.sql': 'a body holds SQL',
  'leak.address': 'a body holds an address',
  'leak.connection-string': 'a body holds a connection string',
  'baseline.removed': 'a code of the baseline is gone',
  'baseline.status': 'a code has another status than in the baseline',
  'baseline.type': 'a code has another type than in the baseline',
} as const;

export type RuleId = keyof typeof lintRules;

/** Whether `name` is this id, or its group, as `leak` is for `leak.sql`. */
export const isNamedBy = (id: string, name: string): boolean => id === name || id.startsWith(`${name}.`);

export interface Location {
  readonly file: string;
  readonly line: number;
  /** An RFC 6901 pointer into the file. It is empty for the file as a whole. */
  readonly place: string;
}

export interface Finding extends Location {
  readonly rule: RuleId;
  readonly message: string;
}

export type Report = (rule: RuleId, at: Location, message: string) => void;
