// A snapshot has its principal's rows to itself. It holds an advisory lock, which every other write of a target with
// `snapshots` takes in shared mode. So a request comes wholly before a snapshot or wholly after it. Without the lock, a snapshot
// would remove a row that a request has just added, and could lose all its work in a deadlock with that request.
import type { Statement } from '../../postgres/driver/driver.js';
import { literal } from '../../postgres/identifier.js';
import { assertion } from '../catalog/stamp.js';
import type { TablePlan } from '../options.js';

const lockOf = ({ table }: TablePlan, principal: string): string =>
  `hashtextextended(coalesce(${principal}, ''), ${literal(table)}::regclass::oid::int8)`;

/** The statement that waits for the lock. */
export function takeSnapshotLock(plan: TablePlan, principal: string | undefined, mode: 'shared' | 'alone'): Statement {
  const take = mode === 'shared' ? 'pg_advisory_xact_lock_shared' : 'pg_advisory_xact_lock';
  return { text: `SELECT ${take}(${lockOf(plan, '$1::text')})::text AS taken`, values: [principal], isHot: true };
}

/**
 * A condition that takes the shared lock, or fails its statement. A statement that waited here would not see the rows that
 * the snapshot commits. `principal` is SQL.
 */
export const noSnapshotTest = (plan: TablePlan, principal: string): string =>
  `(SELECT ${assertion(`pg_try_advisory_xact_lock_shared(${lockOf(plan, principal)})`, 'a write will wait for a snapshot (nothing is wrong)')})`;
