import { isObject } from '../../internal/options.js';
import type { Context } from '../context.js';
import { containersIn, type FileNode } from '../reading/file-node.js';
import type { Entry } from './catalog.js';
import { checkBodyDelay } from './delay.js';
import { BLANK_TYPE, CODE_MEMBERS, checkAbsoluteType, checkLeaks, codeOf, errorStatusOf } from './members.js';
import { covers } from './responses.js';

export interface Example {
  readonly body: FileNode;
  /** The HTTP status that it is sent with, where that is known: `404`, `4XX` or `default`. */
  readonly statusKey?: string | undefined;
  readonly hasRetryAfter: boolean;
  /** The body must pass one schema of each group. */
  readonly schemaGroups: readonly (readonly FileNode[])[];
}

/** Checks an example of a problem, wherever it was found. */
export function checkExample(context: Context, entries: readonly Entry[], example: Example): void {
  const { report } = context;
  const { body, statusKey, hasRetryAfter, schemaGroups } = example;
  checkLeaks(context, body, '');

  const wrapped = wrappedProblem(body);
  if (wrapped) {
    report('example.envelope', wrapped, 'the problem is wrapped in an envelope; its members belong at the top');
    return;
  }
  if (!isObject(body.value)) {
    report('example.members', body, 'is not an object with type, title and status');
    return;
  }
  for (const name of ['type', 'title']) {
    if (!body.get(name).text?.trim()) report('example.members', body.get(name), `needs "${name}", as a string`);
  }
  const status = body.get('status');
  if (!Number.isInteger(status.value)) report('example.members', status, 'needs "status", as a whole number');
  else checkStatus(context, status, statusKey);

  checkAbsoluteType(context, body.get('type'));
  checkAgainstCatalog(context, entries, body);
  checkBodyDelay(context, body, errorStatusOf(statusKey) ?? errorStatusOf(status.value), hasRetryAfter);
  for (const group of schemaGroups) checkAgainstSchemas(context, body, group);
}

/** Finds a problem inside an envelope. A body that is itself a problem is no envelope, even if it lists others. */
function wrappedProblem(body: FileNode): FileNode | undefined {
  const count = (node: FileNode, names: readonly string[]): number =>
    names.filter((name) => node.get(name).exists).length;
  if (body.get('title').exists || (body.get('type').exists && typeof body.get('status').value === 'number')) {
    return undefined;
  }
  const names = ['type', 'title', 'status', 'detail', ...CODE_MEMBERS];
  return [...containersIn(body)].find((inner) => inner !== body && count(inner, names) >= 2);
}

function checkStatus({ report }: Context, status: FileNode, statusKey = 'default'): void {
  if (!errorStatusOf(status.value)) {
    report('example.status', status, `${status.value} is not an error status`);
  } else if (!covers({ statusKey }, status.value as number)) {
    report('example.status', status, `says ${status.value}, but its HTTP status is ${statusKey}`);
  }
}

function checkAgainstCatalog({ report }: Context, entries: readonly Entry[], body: FileNode): void {
  const code = codeOf(body);
  const [type, status] = [body.get('type'), body.get('status')];
  const ofCode = entries.find((entry) => entry.code === code);
  const ofType = entries.find((entry) => entry.type && entry.type === type.text && entry.type !== BLANK_TYPE);

  if (code !== undefined && ofType && ofType.code !== ofType.type && ofCode?.type !== ofType.type) {
    report('type.ambiguous', type, `"${type.text}" goes with "${code}" here, and with "${ofType.code}" in the catalog`);
  } else if (ofCode?.type && type.text && ofCode.type !== type.text) {
    report('example.type', type, `the catalog gives "${code}" the type "${ofCode.type}"`);
  }
  const entry = ofCode ?? ofType;
  if (entry?.status && errorStatusOf(status.value) && entry.status !== errorStatusOf(status.value)) {
    report('example.status', status, `says ${status.value}, but the catalog gives "${entry.code}" ${entry.status}`);
  }
}

export function checkAgainstSchemas({ report, validator }: Context, body: FileNode, anyOf: readonly FileNode[]): void {
  const faults = anyOf.map((schema) => validator.faultOf(schema, body.value));
  const [schema] = anyOf;
  if (!schema || faults.includes(undefined)) return;
  report('example.schema', body, `fails the schema at ${schema.file}:${schema.line}: ${faults[0]}`);
}

/** Checks the examples and fixed values of a problem's schema. Such a schema serves many responses, so no status or header is known. */
export function checkProblemSchema(context: Context, entries: readonly Entry[], schema: FileNode): void {
  const { schemas, validator } = context;
  validator.checkSchema(schema);
  for (const type of schemas.allowed(schema, 'type')) checkAbsoluteType(context, type);
  for (const member of schemas.parts(schema).flatMap((part) => part.get('properties').children())) {
    for (const value of schemas.shownValues(member)) checkLeaks(context, value, member.key);
  }
  for (const body of schemas.examples(schema)) {
    const holder = body.key === 'example' ? body.parent : body.parent?.parent;
    checkExample(context, entries, { body, hasRetryAfter: true, schemaGroups: [[holder ?? schema]] });
  }
}
