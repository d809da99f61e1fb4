import { isObject } from '../internal/options.js';
import type { Context } from './context.js';
import { BLANK_TYPE, checkAbsoluteType, checkLeaks, codeOf, errorStatusOf } from './members.js';
import type { Report } from './rules.js';
import type { Spot } from './spot.js';

export interface Entry {
  readonly spot: Spot;
  readonly code: string;
  readonly status: number | undefined;
  readonly type: string | undefined;
}

const LIST_NAMES = ['problems', 'errors', 'codes'];
const STATUS_MEMBERS = ['status', 'httpStatus', 'statusCode'];

const statusIn = (entry: Spot): Spot => entry.first(STATUS_MEMBERS) ?? entry.get('status');

/** Reads an array of entries or an object of them by code, alone or under one of `LIST_NAMES`. */
export function readCatalog(root: Spot, report: Report): Entry[] {
  const spots = listsIn(root).flatMap((list) => list.children());
  if (spots.length === 0) report('catalog.invalid', root, 'has no problem; expected { problems: [...] } or a list');

  // An API that keeps to plain RFC 9457 has no codes: there the type names the problem.
  const hasCodes = spots.some((spot) => codeOf(spot) !== undefined);
  return spots.flatMap((spot) => {
    const type = spot.get('type');
    const isListed = Array.isArray(spot.parent?.value);
    const code = codeOf(spot) ?? (isListed ? (hasCodes ? undefined : type.text) : spot.key);
    if (!isObject(spot.value) || !code) {
      report(
        'catalog.invalid',
        spot,
        'is not an entry with a code; a catalog with other members has its entries under "problems"',
      );
      return [];
    }
    const status = errorStatusOf(statusIn(spot).value);
    if (!status) report('catalog.invalid', statusIn(spot), `"${code}" needs a status from 400 to 599`);
    if (type.exists && !type.text) report('catalog.invalid', type, `the type of "${code}" is not a URI`);
    return [{ spot, code, status, type: type.text }];
  });
}

/** An entry whose code is `errors` has a status, which a list of that name has not. */
function listsIn(root: Spot): Spot[] {
  const hasStatus = (spot: Spot): boolean => errorStatusOf(statusIn(spot).value) !== undefined;
  const isNamedList = (member: Spot): boolean => LIST_NAMES.includes(member.key) && !hasStatus(member);
  const isFurtherList = (member: Spot): boolean => !member.key.startsWith('x-') && member.children().some(hasStatus);
  const members = root.children();
  return members.some(isNamedList) ? members.filter((member) => isNamedList(member) || isFurtherList(member)) : [root];
}

export function checkCatalog(context: Context, entries: readonly Entry[]): void {
  const byCode = new Map<string, Entry>();
  const byType = new Map<string, Entry>();
  for (const entry of entries) {
    const { spot, code, type = BLANK_TYPE } = entry;
    const sameCode = byCode.get(code);
    if (sameCode) context.report('code.repeated', spot, `"${code}" is already defined on line ${sameCode.spot.line}`);
    else byCode.set(code, entry);

    const sameType = byType.get(type);
    if (sameType && sameType.code !== code) {
      const message = `"${type}" is the type of both "${sameType.code}" (line ${sameType.spot.line}) and "${code}"`;
      context.report('type.ambiguous', spot.get('type'), message);
    } else if (type !== BLANK_TYPE) {
      byType.set(type, entry);
    }

    checkAbsoluteType(context, spot.get('type'));
    for (const name of ['type', 'title', 'detail', 'message', 'example']) checkLeaks(context, spot.get(name));
  }
}

/** Clients branch on a code, its status and its type. Wording may change, and codes may be added. */
export function checkBaseline(report: Report, entries: readonly Entry[], baseline: readonly Entry[]): void {
  for (const { spot, code, status, type = BLANK_TYPE } of baseline) {
    const now = entries.find((entry) => entry.code === code);
    if (!now) {
      report('baseline.removed', spot, `"${code}" is no longer in the catalog`);
      continue;
    }
    if (status && now.status && now.status !== status) {
      report('baseline.status', statusIn(now.spot), `the status of "${code}" changed from ${status} to ${now.status}`);
    }
    const nowType = now.type ?? BLANK_TYPE;
    if (nowType !== type) {
      report('baseline.type', now.spot.get('type'), `the type of "${code}" changed from "${type}" to "${nowType}"`);
    }
  }
}
