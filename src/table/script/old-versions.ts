// Keeps a batch quick that updates one row thousands of times. Each update makes a new version of the row. PostgreSQL cannot
// remove the versions that a running transaction has made, and walks through all of them to find the newest, so n updates
// would take n² steps. It can remove those of a subtransaction that was undone.
//
// So a long run of steps for one key is cut into sections (see program.ts). At the end of a section, the row's values are
// saved in a variable and the section is undone. The next section starts with one UPDATE that restores those values. The
// first section is kept, since it holds the row's lock and the steps for other keys, and so is the last.
import { quote } from '../../postgres/identifier.js';
import type { ColumnFacts } from '../catalog/facts.js';
import type { Rows } from '../rows/rows.js';
import { storedRows, type Values } from '../statement/expressions.js';
import { narrowShape, shapeOf } from '../statement/shape.js';
import type { Source } from '../statement/source.js';
import { IS_STORED, joinStored, oldValues } from '../statement/stored-row.js';
import type { KeyRanks } from './key-order.js';
import { KEEP_SECTION, UNDO_SECTION } from './program.js';
import type { Step } from './script.js';
import { executeWithNewPlan, stepMaker } from './steps.js';

export const VERSIONS_IN_A_SECTION = 64;

/** A section that found no row to restore is kept, since one of its own records may have inserted the row. */
const UNDO_IF_RESTORED = `IF etl_is_restored THEN ${UNDO_SECTION}; END IF; ${KEEP_SECTION}`;

/** Adds the steps that end and start sections wherever many steps in a row each write one record of the same key. */
export function withoutOldVersions(rows: Rows, steps: readonly Step[], keys: KeyRanks): readonly Step[] {
  const { updated, facts, keyIndexes, softDelete } = rows.table;
  // What a trigger has done for each version must not be undone, and a version may take its row out of a partial index.
  if (updated.length === 0 || facts.kind === 'v' || facts.hasTriggers || keyIndexes[0]?.predicate) return steps;

  const positions = [...keys.keys()];
  const { presence } = shapeOf(rows, positions);
  const changed = updated.filter(({ name }) => presence[rows.table.fedColumn(name)?.at ?? -1] !== 'none');
  if (changed.length === 0) return steps;

  const shape = narrowShape(rows, positions);
  const endFirstSection = stepMaker(rows, shape, (source) => `${saveRow(source, changed)}; ${KEEP_SECTION}`);
  const endLaterSection = stepMaker(rows, shape, (source) => `${saveRow(source, changed)}; ${UNDO_IF_RESTORED}`);
  const startSection = stepMaker(rows, shape, (source) => restoreRow(source, changed));

  let lastKey: number | undefined;
  let versions = 0;
  return steps.flatMap((step) => {
    const { part = [] } = step;
    // A row that has been removed cannot be restored by an update, so such a delete ends the run.
    const isVersion = part.length === 1 && (softDelete || !rows.isDelete(part[0] as number));
    const key = isVersion ? keys.get(part[0] as number) : undefined;
    versions = key !== undefined && key === lastKey ? versions + 1 : 0;
    lastKey = key;
    if (versions === 0 || versions % VERSIONS_IN_A_SECTION > 0) return step;
    const endSection = versions === VERSIONS_IN_A_SECTION ? endFirstSection : endLaterSection;
    return [endSection(part), startSection(part), step];
  });
}

/**
 * Sets `etl_row.f1` to whether the row exists, and the further fields of `etl_row` to its values. They pass through ROW,
 * which copies a large value where the variable would otherwise point into storage that is about to be undone.
 */
function saveRow(source: Source, changed: readonly ColumnFacts[]): string {
  const values = [IS_STORED, ...changed.map(({ name }) => oldValues(source.table)(name))];
  const row = `SELECT ROW(${values}) AS whole FROM ${source.sql} AS sent ${joinStored(source, changed)} OFFSET 0`;
  return executeWithNewPlan(source, `SELECT (whole).* FROM (${row}) AS copied`, 'INTO etl_row');
}

/** Writes the values of `etl_row` back into the row, if `saveRow` found one. */
function restoreRow(source: Source, changed: readonly ColumnFacts[]): string {
  const key: Values = (name) => `(SELECT ${source.proposed(name)} FROM ${source.sql} AS sent)`;
  const firstParameter = source.binders.length + source.prunedBy.length + 1;
  const changes = changed.map(({ name }, at) => `${quote(name)} = $${firstParameter + at}`);
  const update = `UPDATE ${storedRows(source.table)} AS stored SET ${changes} WHERE ${source.finds(key)}`;
  const values = changed.map((_, at) => `etl_row.f${at + 2}`);
  return `etl_is_restored := etl_row.f1; IF etl_is_restored THEN ${executeWithNewPlan(source, update, '', values)}; END IF`;
}
