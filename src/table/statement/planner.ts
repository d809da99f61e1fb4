// Some statements would get a bad plan from the table's statistics, so a setting of the planner is turned off for them. It is off
// only while the statement is planned. The statement restores it as its first step, so that triggers and later statements run
// with the host's own settings.
import { literal } from '../../postgres/identifier.js';
import type { Table } from '../catalog/table.js';
import type { NamedQuery } from './with.js';

/** SQL for the value that the host has given a setting. `turnOff` keeps a copy of it until the transaction ends. */
const hostValue = (setting: string): string =>
  `coalesce(nullif(current_setting('etl_contract.${setting}', true), ''), current_setting('${setting}'))`;

/** A query that turns the settings off. */
export function turnOff(settings: readonly string[]): string {
  const calls = settings.map(
    (setting) =>
      `set_config('etl_contract.${setting}', ${hostValue(setting)}, true), set_config('${setting}', 'off', true)`,
  );
  return `SELECT concat(${calls}) AS changed`;
}

/** A query that undoes `turnOff`, and changes nothing if that has not run. */
export function restore(settings: readonly string[]): string {
  return `SELECT concat(${settings.map((setting) => `set_config('${setting}', ${hostValue(setting)}, true)`)}) AS restored`;
}

/** A scan that cannot be avoided looks very costly while scans are off, and JIT would then compile the statement on every run. */
const SCANS = ['enable_seqscan', 'jit'];

/**
 * Makes a prepared statement find its rows by index. It keeps its plan while the table grows, so a plan that scans a small table
 * for each record would soon be slow. The query must come first in the statement's WITH, which PostgreSQL plans first.
 */
export function planByIndex({ plan }: Table, storeSchema: string): NamedQuery {
  const whenPlanned = `${storeSchema}.ask_when_planned(${literal(plan.table)}::regclass, ${literal(turnOff(SCANS))})`;
  return { name: '"etl.planned"', query: `${restore(SCANS)}, ${whenPlanned}` };
}
