import type { TablePlan } from '../options.js';

/** What became of the records of one batch. The counts add up to the number of records that were accepted. */
export interface TableCounts {
  /** The number of records that added a row. */
  inserted: number;
  /** The number of records that changed an existing row. */
  updated: number;
  /** The number of records that deleted a row. It is there only with `deleteWhen`. */
  deleted?: number;
  /**
   * The number of records that had no effect. Such a record was skipped by `onConflict`, was not newer than its row, had
   * the same values as its row, was a delete that found no row, or was dropped by a trigger or a rule.
   */
  unchanged: number;
}

/** Completes the counts of a batch of `total` records. Without `written`, every record was inserted. */
export function countsOf(plan: TablePlan, total: number, written?: Omit<TableCounts, 'unchanged'>): TableCounts {
  const { inserted = total, updated = 0, deleted = 0 } = written ?? {};
  const unchanged = total - inserted - updated - deleted;
  return plan.deleteWhen ? { inserted, updated, deleted, unchanged } : { inserted, updated, unchanged };
}
