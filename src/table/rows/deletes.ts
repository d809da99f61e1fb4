// Tells the deletes of a batch from its other records, by the option `deleteWhen`.

import { isThenable } from '../../internal/thenable.js';
import { UsageError } from '../../internal/usage-error.js';
import { isJsonNumber, type JsonValue } from '../../json/exact-number.js';
import type { MadeCheck } from '../../records/batch.js';
import type { DeleteWhen } from '../options.js';
import { boolean } from '../values/booleans.js';
import type { Misfit } from '../values/converter.js';
import type { Fault } from './faults.js';

export const MISSING_VERSION: Fault = {
  rule: 'missing_version',
  detail: 'needs a version, since a delete takes effect only if its row is not newer',
};

/**
 * Whether a record is a delete. `mark` is its value for the member of `deleteWhen`. If the mark should be a boolean and is not
 * one, this gives the fault instead.
 */
export function marksDelete({ is }: DeleteWhen, mark: JsonValue | undefined): boolean | Misfit {
  if (mark === undefined) return false;
  if (typeof is === 'function') {
    const answer = is(mark);
    // A promise would count as true, and every record would delete its row.
    if (isThenable(answer)) throw new UsageError('tableTarget: the function of "deleteWhen" must not be async');
    return Boolean(answer);
  }
  if (is === null || mark === null) return is === mark;
  // A cell of a CSV file is a string, so 1 and "1" are the same mark.
  if (typeof is !== 'boolean') return (typeof mark !== 'object' || isJsonNumber(mark)) && String(mark) === String(is);
  const flag = boolean(mark);
  return typeof flag === 'string' ? flag === String(is) : flag;
}

/**
 * Makes the check that a schema or a transform has kept the mark of a delete. Zod, for one, drops the members that a schema does
 * not name, and the delete would then quietly write its row.
 */
export function markCheckOf(deleteWhen: DeleteWhen): MadeCheck {
  const { member } = deleteWhen;
  const wanted = member.toUpperCase();
  return (made, sent, indexes) => {
    const mayHoldMark = sent.names.map((name) => `${wanted}.`.startsWith(`${name.toUpperCase()}.`));
    for (const [at, record] of made.entries()) {
      if (record[member] !== undefined) continue;
      const index = indexes[at] as number;
      for (let each = sent.firstMember(index); each < sent.endMember(index); each++) {
        if (!mayHoldMark[sent.nameOf(each)]) continue;
        const mark = findValue({ [sent.names[sent.nameOf(each)] as string]: sent.valueAt(index, each) }, wanted);
        if (findValue(record, wanted) !== undefined || marksDelete(deleteWhen, mark) !== true) continue;
        throw new UsageError(
          `tableTarget: the schema or transform has dropped the member "${member}", which marks a delete`,
        );
      }
    }
  };
}

/** Finds a member, which may be nested, whatever the case of its name. `path` is in upper case. */
function findValue(parent: unknown, path: string): JsonValue | undefined {
  for (const [name, value] of typeof parent === 'object' && parent ? Object.entries(parent) : []) {
    const start = name.toUpperCase();
    if (start === path) return value;
    const found = path.startsWith(`${start}.`) ? findValue(value, path.slice(start.length + 1)) : undefined;
    if (found !== undefined) return found;
  }
  return undefined;
}
