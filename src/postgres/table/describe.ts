import { UsageError } from '../../internal/usage-error.js';
import { TargetFailureError } from '../../store/errors.js';
import type { PostgresTx } from '../drivers/guarded-tx.js';

export interface ColumnType {
  /** The column's type as SQL, such as `numeric(12,2)` or a domain. */
  readonly declared: string;
  /** The same without domains and, in `unmodified`, without its length or precision either. */
  readonly underlying: string;
  readonly unmodified: string;
  /** The catalog name of the scalar type under any domains and arrays; empty unless it is built in. */
  readonly scalar: string;
  readonly modifier: number;
  readonly isArray: boolean;
  /** Whether the scalar is a composite, a range or a multirange. */
  readonly hasParts: boolean;
  /** The expression of a generated column. */
  readonly generated: string | null;
  readonly collation: string | null;
}

// The walk goes down through domains and array types, and its last step is the scalar.
const DESCRIBE = `
WITH RECURSIVE walk AS (
  SELECT attnum, 0 AS step, atttypid AS type, atttypmod AS modifier, false AS is_array
  FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
  UNION ALL
  SELECT attnum, step + 1, CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END, greatest(modifier, typtypmod),
    is_array OR typtype <> 'd'
  FROM walk JOIN pg_type ON oid = type WHERE typtype = 'd' OR (typcategory = 'A' AND typelem <> 0)
)
SELECT coalesce(json_object_agg(attname, json_build_object(
  'declared', format_type(atttypid, atttypmod),
  'underlying', format_type(CASE WHEN is_array THEN typarray ELSE type END, modifier),
  'unmodified', format_type(CASE WHEN is_array THEN typarray ELSE type END, -1),
  'scalar', CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname ELSE '' END,
  'hasParts', typtype IN ('c', 'r', 'm'),
  'modifier', modifier,
  'isArray', is_array,
  'generated', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum AND attgenerated <> ''),
  'collation', nullif(attcollation, 0)::regcollation::text
)), '{}')::text AS columns
FROM (SELECT DISTINCT ON (attnum) * FROM walk ORDER BY attnum, step DESC) scalars
JOIN pg_type ON oid = type JOIN pg_attribute USING (attnum) WHERE attrelid = $1::text::regclass`;

/** Asks in every transaction, since a cached answer would let a value be rounded after an ALTER TABLE. */
export async function describeTable(tx: PostgresTx, table: string): Promise<(column: string) => ColumnType> {
  const { rows } = await tx.query<{ columns: string }>(DESCRIBE, [table]);
  const columns = new Map<string, ColumnType>(Object.entries(JSON.parse(rows[0]?.columns ?? '{}')));
  return (name) => {
    const type = columns.get(name);
    if (type) return type;
    const cause = new UsageError(`tableTarget: the table ${table} has no column "${name}"`);
    throw new TargetFailureError('The table does not fit its target', { cause });
  };
}
