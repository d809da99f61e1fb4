// Tells the deletes of a batch from its other records, by the option `deleteWhen`.
import { UsageError } from '../../internal/usage-error.js';
import type { ArrayText } from '../../json/array-text.js';
import { isJsonNumber, type JsonValue } from '../../json/exact-number.js';
import type { MadeCheck } from '../../records/batch.js';
import { isThenable } from '../../records/reshape.js';
import type { DeleteWhen } from '../options.js';
import { boolean } from '../values/booleans.js';
import type { Misfit } from '../values/converter.js';
import type { Fault } from './faults.js';

export const MISSING_VERSION: Fault = {
  rule: 'missing_version',
  detail: 'needs a version, since a delete takes effect only if its row is not newer',
};

/**
 * Whether a record is a delete, by its `mark`, which is its value for the member of `deleteWhen`. Where that must be a
 * boolean and is none, nobody can tell, and this gives the reason.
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
  const path = member.split('.');
  const follow = (start: unknown, names: string[]) =>
    names.reduce((value, name) => (value as Record<string, unknown> | undefined)?.[name], start);
  function sentValue(sent: ArrayText, index: number, name: string): JsonValue | undefined {
    const found = sent.findMember(index, sent.names.indexOf(name));
    return found < 0 ? undefined : sent.valueAt(index, found);
  }
  return (made, sent, index) => {
    if (made[member] !== undefined || follow(made, path) !== undefined) return;
    const flat = sentValue(sent, index, member);
    const mark = flat === undefined ? follow(sentValue(sent, index, path[0] as string), path.slice(1)) : flat;
    if (marksDelete(deleteWhen, mark as JsonValue | undefined) !== true) return;
    throw new UsageError(
      `tableTarget: the schema or transform has dropped the member "${member}", which marks a delete`,
    );
  };
}
