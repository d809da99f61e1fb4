// PostgreSQL cannot remove the versions of a row that a running transaction has made, and walks through all of them to
// find the newest. A key that is repeated n times would thus take n² steps. So a long run of records for one key is
// written in sections. Each but the first and the last is undone, and the row is then set to what it had made of it.
import { quote } from '../../postgres/identifier.js';
import type { ColumnFacts } from '../catalog/describe.js';
import { narrowShape, shapeOf } from '../catalog/shape.js';
import type { Rows } from '../rows/rows.js';
import { joinStored } from '../rows/stored-row.js';
import { storedRows, type Values } from '../write/expressions.js';
import { KEEP, UNDO } from '../write/script.js';
import type { Source } from '../write/source.js';
import type { KeyRanks } from './links.js';
import { executeAnew, type PartStep, stepsOfShape } from './steps.js';

export const VERSIONS_IN_A_SECTION = 64;

export function withoutOldVersions(rows: Rows, steps: readonly PartStep[], keys: KeyRanks): readonly PartStep[] {
  const { updated, facts, keyIndexes } = rows.table;
  // What a trigger has done for each version must not be undone, and a version may take its row out of a partial index.
  if (updated.length === 0 || facts.kind === 'v' || facts.hasTriggers || keyIndexes[0]?.predicate) return steps;

  const positions = [...keys.keys()];
  const { presence } = shapeOf(rows, positions);
  const changed = updated.filter(({ name }) => presence[rows.table.fedColumn(name)?.at ?? -1] !== 'none');
  if (changed.length === 0) return steps;

  const shape = narrowShape(rows, positions);
  const endFirstSection = stepsOfShape(rows, shape, (source) => `${readRow(source, changed)}; ${KEEP}`);
  const endSection = stepsOfShape(
    rows,
    shape,
    (source) => `${readRow(source, changed)}; IF etl_is_restored THEN ${UNDO}; END IF; ${KEEP}`,
  );
  const startSection = stepsOfShape(rows, shape, (source) => restoreRow(source, changed));

  let lastKey: number | undefined;
  let versions = 0;
  return steps.flatMap((step) => {
    const { part = [] } = step;
    const key = part.length === 1 ? keys.get(part[0] as number) : undefined;
    versions = key !== undefined && key === lastKey ? versions + 1 : 0;
    lastKey = key;
    if (versions === 0 || versions % VERSIONS_IN_A_SECTION > 0) return step;
    const end = versions === VERSIONS_IN_A_SECTION ? endFirstSection : endSection;
    return [end(part), startSection(part), step];
  });
}

/** Sets `etl_row` to whether there is a row, and its values. ROW copies large values out of the storage that is undone. */
function readRow(source: Source, changed: readonly ColumnFacts[]): string {
  const values = ['etl_found', ...changed.map(({ name }) => name)].map((name) => `old.${quote(name)}`);
  const row = `SELECT ROW(${values}) AS whole FROM ${source.sql} AS sent ${joinStored(source, changed)} OFFSET 0`;
  return executeAnew(source, `SELECT (whole).* FROM (${row}) AS copied`, 'INTO etl_row');
}

/** Where no record has inserted the row yet, the section is kept, since one of its own records may. */
function restoreRow(source: Source, changed: readonly ColumnFacts[]): string {
  const { table } = source;
  const key: Values = (name) => `(SELECT ${source.proposed(name)} FROM ${source.sql} AS sent)`;
  const first = source.binders.length + source.prunedBy.length + 1;
  const changes = changed.map(({ name }, at) => `${quote(name)} = $${first + at}`);
  const update = `UPDATE ${storedRows(table)} AS stored SET ${changes} WHERE ${source.finds(key)}`;
  const values = changed.map((_, at) => `etl_row.f${at + 2}`);
  return `etl_is_restored := etl_row.f1; IF etl_is_restored THEN ${executeAnew(source, update, '', values)}; END IF`;
}
