// The faults of deletes that only the database can find.
import type { Fault } from '../rows/faults.js';
import type { Rows } from '../rows/rows.js';
import type { StepError } from '../script/script.js';

/** Gives the fault of a delete that the table has refused. `usual` is the fault that any other record would have. */
export function faultOfDelete({ table }: Rows, cause: StepError, usual: Fault | undefined): Fault | undefined {
  const { code, origin } = cause;
  if (origin === 'raise') return usual;
  if (table.remembersDeletes && origin === 'statement' && (code === '23502' || code === '23514')) {
    // The error of a domain's check names no column.
    const ofDomain = table.fed.find(({ declared }) => cause.dataType && declared.includes(cause.dataType));
    const fault = usual ?? (ofDomain && { rule: 'constraint_check', member: ofDomain.member, cause });
    if (!fault?.member || table.plan.newerBy.some((name) => table.plan.members.get(name) === fault.member))
      return fault;
    return {
      ...fault,
      detail: 'needs a valid value, since this delete finds no row and is remembered as a deleted row',
      advice: `the column of "${fault.member}" must allow NULL, or a delete that finds no row needs that member`,
    };
  }
  // A foreign key runs statements of its own, as for SET NULL. Only without triggers is it sure that one of those has failed.
  const isForbidden =
    !table.softDelete && code.startsWith('23') && (origin === 'statement' || !table.facts.hasTriggers);
  if (!isForbidden) return usual;
  return { rule: 'constraint_foreign_key', detail: 'cannot be deleted while other rows refer to it', cause };
}
