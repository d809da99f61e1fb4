// A prepared statement keeps its plan while the table grows, and a plan that scans a small table for each record would soon be
// slow. Planning a statement with deletes each time would slow small batches by a fifth. So a shortcut with deletes
// has two conditions that are always true, by which sequential scans are off just while it is planned.
import { literal } from '../../postgres/identifier.js';
import type { Table } from '../catalog/table.js';

/** This goes wherever the statement looks for a row. The planner computes it before it chooses how to find that row. */
export function forbidScans({ plan }: Table, storeSchema: string): string {
  const turnOff = literal(`SELECT set_config('enable_seqscan', 'off', true)`);
  return `${storeSchema}.ask_when_planned(${literal(plan.table)}::regclass, ${turnOff}) IS NOT NULL`;
}

/** This runs before the statement takes its first record, so the plans of triggers are made as always. */
export const ALLOW_SCANS = `(SELECT set_config('enable_seqscan', NULL, true)) IS NOT NULL`;
