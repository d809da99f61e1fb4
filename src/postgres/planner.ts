// Some statements would get a bad plan from a table's statistics, so a setting of the planner is turned off for them. It is off
// only while the statement is planned. The statement restores it as its first step, so that triggers and later statements run
// with the host's own settings.
import { literal } from './identifier.js';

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

const restoringCalls = (settings: readonly string[]): string[] =>
  settings.map((setting) => `set_config('${setting}', ${hostValue(setting)}, true)`);

/** A query that undoes `turnOff`, and changes nothing if that has not run. */
export const restore = (settings: readonly string[]): string =>
  `SELECT concat(${restoringCalls(settings)}) AS restored`;

/**
 * An SQL expression whose value is never NULL. It turns the settings off while it is planned, since PostgreSQL calls the
 * immutable `ask_when_planned` then, and it restores them when it runs. So it must be planned before the part of its statement
 * that reads `table`, and it must always run.
 */
export function offWhilePlanned(settings: readonly string[], table: string, storeSchema: string): string {
  const whenPlanned = `${storeSchema}.ask_when_planned(${literal(table)}::regclass, ${literal(turnOff(settings))})`;
  return `concat(${restoringCalls(settings)}, ${whenPlanned})`;
}
