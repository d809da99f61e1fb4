import { isObject } from '../../internal/options.js';
import type { Context } from '../context.js';
import type { FileNode } from '../reading/file-node.js';
import type { Report } from '../rules.js';
import { BLANK_TYPE, checkAbsoluteType, checkLeaks, codeOf, errorStatusOf } from './members.js';

export interface Entry {
  readonly node: FileNode;
  readonly code: string;
  readonly status: number | undefined;
  readonly type: string | undefined;
}

const LIST_NAMES = ['problems', 'errors', 'codes'];
const STATUS_MEMBERS = ['status', 'httpStatus', 'statusCode'];

const statusIn = (entry: FileNode): FileNode => entry.first(STATUS_MEMBERS) ?? entry.get('status');

/** Reads an array of entries or an object of them by code, alone or under one of `LIST_NAMES`. */
export function readCatalog(root: FileNode, report: Report): Entry[] {
  const nodes = listsIn(root).flatMap((list) => list.children());
  if (nodes.length === 0) report('catalog.invalid', root, 'has no problem; expected { problems: [...] } or a list');

  // An API that keeps to plain RFC 9457 has no codes: there the type names the problem.
  const hasCodes = nodes.some((node) => codeOf(node) !== undefined);
  return nodes.flatMap((node) => {
    const type = node.get('type');
    const isListed = Array.isArray(node.parent?.value);
    const code = codeOf(node) ?? (isListed ? (hasCodes ? undefined : type.text) : node.key);
    if (!isObject(node.value) || !code) {
      report(
        'catalog.invalid',
        node,
        'is not an entry with a code; a catalog with other members has its entries under "problems"',
      );
      return [];
    }
    const status = errorStatusOf(statusIn(node).value);
    if (!status) report('catalog.invalid', statusIn(node), `"${code}" needs a status from 400 to 599`);
    if (type.exists && !type.text) report('catalog.invalid', type, `the type of "${code}" is not a URI`);
    return [{ node, code, status, type: type.text }];
  });
}

/** Finds the lists of entries. A member such as `errors` is a list unless it has a status, which makes it an entry. */
function listsIn(root: FileNode): FileNode[] {
  const hasStatus = (node: FileNode): boolean => errorStatusOf(statusIn(node).value) !== undefined;
  const isNamedList = (member: FileNode): boolean => LIST_NAMES.includes(member.key) && !hasStatus(member);
  const isFurtherList = (member: FileNode): boolean =>
    !member.key.startsWith('x-') && member.children().some(hasStatus);
  const members = root.children();
  return members.some(isNamedList) ? members.filter((member) => isNamedList(member) || isFurtherList(member)) : [root];
}

export function checkCatalog(context: Context, entries: readonly Entry[]): void {
  const byCode = new Map<string, Entry>();
  const byType = new Map<string, Entry>();
  for (const entry of entries) {
    const { node, code, type = BLANK_TYPE } = entry;
    const sameCode = byCode.get(code);
    if (sameCode) context.report('code.repeated', node, `"${code}" is already defined on line ${sameCode.node.line}`);
    else byCode.set(code, entry);

    const sameType = byType.get(type);
    if (sameType && sameType.code !== code) {
      const message = `"${type}" is the type of both "${sameType.code}" (line ${sameType.node.line}) and "${code}"`;
      context.report('type.ambiguous', node.get('type'), message);
    } else if (type !== BLANK_TYPE) {
      byType.set(type, entry);
    }

    checkAbsoluteType(context, node.get('type'));
    for (const name of ['type', 'title', 'detail', 'message', 'example']) checkLeaks(context, node.get(name));
  }
}

/** Clients branch on a code, its status and its type. Wording may change, and codes may be added. */
export function checkBaseline(report: Report, entries: readonly Entry[], baseline: readonly Entry[]): void {
  for (const { node, code, status, type = BLANK_TYPE } of baseline) {
    const now = entries.find((entry) => entry.code === code);
    if (!now) {
      report('baseline.removed', node, `"${code}" is no longer in the catalog`);
      continue;
    }
    if (status && now.status && now.status !== status) {
      report('baseline.status', statusIn(now.node), `the status of "${code}" changed from ${status} to ${now.status}`);
    }
    const nowType = now.type ?? BLANK_TYPE;
    if (nowType !== type) {
      report('baseline.type', now.node.get('type'), `the type of "${code}" changed from "${type}" to "${nowType}"`);
    }
  }
}
