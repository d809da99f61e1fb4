// The faults of deletes that only the database can find.
import type { Table } from '../catalog/table.js';
import type { Fault } from '../rows/faults.js';
import type { Rows } from '../rows/rows.js';
import { INTEGRITY_VIOLATION } from '../script/program.js';
import type { StepError } from '../script/script.js';

/** Gives the fault of a delete that the table has refused. `usual` is the fault that any other record would have. */
export function faultOfDelete({ table }: Rows, cause: StepError, usual: Fault | undefined): Fault | undefined {
  const { code, origin } = cause;
  if (origin === 'raise' || !code.startsWith(INTEGRITY_VIOLATION)) return usual;
  if (table.softDelete)
    return table.remembersDeletes && origin === 'statement' ? faultOfDeletedRow(table, cause, usual) : usual;
  // A foreign key runs statements of its own, as for SET NULL. But so may a trigger, and its failure is not the record's fault.
  if (origin !== 'statement' && table.facts.hasTriggers) return usual;
  return { rule: 'constraint_foreign_key', detail: 'cannot be deleted while other rows refer to it', cause };
}

/** Under `newerBy`, a delete that finds no row inserts a deleted one. The client is asked for a member only if that would be used. */
function faultOfDeletedRow(table: Table, cause: StepError, usual: Fault | undefined): Fault | undefined {
  // The error of a domain's check names no column.
  const ofDomain = table.fed.find(({ declared }) => cause.dataType && declared.includes(cause.dataType));
  const fault = usual ?? (ofDomain && { rule: 'constraint_check', member: ofDomain.member, cause });
  const column = table.fed.find(({ member }) => member === fault?.member);
  if (!fault || (column && table.isSetByDelete(column.name))) return fault;
  if (column && table.mayFillDeletedRow(column)) {
    return {
      ...fault,
      detail: 'needs a valid value, since this delete finds no row and is remembered as a deleted row',
      advice: `the column "${column.name}" must allow NULL, or a delete that finds no row needs its member`,
    };
  }
  return {
    rule: fault.rule,
    detail: 'is a delete, but the table refuses the deleted row that it would leave',
    advice:
      'a delete that finds no row is remembered as a deleted row, so the table must accept one with only a key and a version',
    cause,
  };
}
