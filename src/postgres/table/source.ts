import { quote } from '../identifier.js';
import type { Column, Rows } from './rows.js';

/**
 * A subquery over the parameter `$1`, which is `cells` as JSON. Each column comes under its own name and type.
 * `etl_position` counts rows from 0, and `etl_cells` is the raw row.
 */
export function sourceOf({ columns }: Rows): string {
  const values = columns.map((column, at) => `${typed(column, cellText(at))} AS ${quote(column.name)}`);
  return `(SELECT ${values.join(', ')}, (etl_number - 1)::integer AS etl_position, etl_cells FROM ${CELLS})`;
}

const CELLS = 'jsonb_array_elements($1::text::jsonb) WITH ORDINALITY AS etl_row (etl_cells, etl_number)';

export const isMissing = (at: number): string => `etl_cells -> ${at} = 'false'`;

const cellText = (at: number): string => `(nullif(etl_cells -> ${at}, 'false') #>> '{}')`;

/** Domains are left to the assignment, so that a missing member is not held to their constraints. */
function typed({ type }: Column, text: string): string {
  return `${text}::${type.underlying}${type.collation ? ` COLLATE ${type.collation}` : ''}`;
}
