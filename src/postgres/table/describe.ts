// What PostgreSQL's catalog says of a table. Names, types and expressions are SQL, as the session's search path reads it.
import type { RunStatements } from '../drivers/statements-of.js';
import { PLACE, stampOf } from './stamp.js';

export interface ColumnType {
  /** The column's type, such as `numeric(12,2)` or a domain. */
  readonly declared: string;
  /** The same without domains and, in `unmodified`, without its length or precision either. */
  readonly underlying: string;
  readonly unmodified: string;
  /** The catalog name of the scalar type under any domains and arrays; empty unless it is built in. */
  readonly scalar: string;
  readonly modifier: number;
  readonly isArray: boolean;
  readonly isEnum: boolean;
  /** Whether the scalar is a composite, a range or a multirange. */
  readonly hasParts: boolean;
}

export const isDomain = (type: ColumnType): boolean => type.declared !== type.underlying;

export interface ColumnFacts extends ColumnType {
  readonly name: string;
  readonly collation: string | null;
  readonly isNotNull: boolean;
  readonly isIdentity: boolean;
  /** What a row gets that leaves the column out. */
  readonly fallback: string | null;
  /** For a generated column, the columns that `fallback` is computed from. */
  readonly generatedFrom: readonly string[] | null;
}

export interface IndexPart {
  readonly expression: string;
  readonly collation: string | null;
  readonly equals: string;
  readonly less: string;
}

export interface UniqueIndex {
  readonly parts: readonly IndexPart[];
  readonly columns: readonly string[];
  readonly hasExpressions: boolean;
  readonly predicate: string | null;
  readonly predicateColumns: readonly string[];
  readonly matchesNulls: boolean;
}

/** A constraint or index of the table or of a partition, or a foreign key that points to the table. */
export interface Constraint {
  readonly name: string;
  readonly qualifiedName: string;
  /** Check, foreign key, unique or exclusion. */
  readonly kind: 'c' | 'f' | 'u' | 'x';
  readonly columns: readonly string[];
  /** What it computes from the columns, if anything: a condition, or a list of an index's expressions. */
  readonly expression: string | null;
  /** Whether it is declared on the table itself. */
  readonly isOwn: boolean;
  readonly isDeferrable: boolean;
  readonly isDeferred: boolean;
  /** Whether a constraint of this name in its schema cannot be deferred. SET CONSTRAINTS takes all of a name. */
  readonly hasNamesake: boolean;
  /** The columns that a foreign key points to, if they are in the same table. */
  readonly references: readonly string[] | null;
}

export interface Description {
  readonly place: string;
  readonly stamp: string;
  /** `relkind`: `r` for an ordinary table, `p` for a partitioned one, `v` for a view. */
  readonly kind: string;
  readonly hasRules: boolean;
  readonly hasRowSecurity: boolean;
  /** Whether a trigger, perhaps of a partition, may change or drop a row before it is inserted. */
  readonly hasInsertTrigger: boolean;
  readonly columns: readonly ColumnFacts[];
  /** Those that ON CONFLICT can use. */
  readonly indexes: readonly UniqueIndex[];
  readonly constraints: readonly Constraint[];
}

const TABLE = '$1::text::regclass';

const names = (table: string, numbers: string): string => `ARRAY(
  SELECT attname FROM unnest(${numbers}) WITH ORDINALITY AS listed (number, place)
  JOIN pg_attribute ON attrelid = ${table} AND attnum = number ORDER BY place)`;

/** The numbers of the columns in a stored expression. */
const usedBy = (tree: string): string =>
  `ARRAY(SELECT DISTINCT found[1]::int2 FROM regexp_matches(${tree}::text, ':varattno ([0-9]+)', 'g') AS found)`;

const indexed = (index: string): string =>
  `((${index}.indkey::int2[])[0:${index}.indnkeyatts - 1] || ${usedBy(`${index}.indexprs`)})`;

/** The B-tree operator of a strategy number, for a part of the index `i`. */
const operator = (strategy: number): string => `(
  SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)
  FROM pg_opclass class JOIN pg_amop ON amopfamily = opcfamily AND amoplefttype = opcintype AND amoprighttype = opcintype
  JOIN pg_operator operator ON operator.oid = amopopr WHERE class.oid = i.indclass[part] AND amopstrategy = ${strategy})`;

// The walk goes down through domains and array types, and its last step is the scalar.
const COLUMNS = `
WITH RECURSIVE walk AS (
  SELECT attnum, 0 AS step, atttypid AS type, atttypmod AS modifier, false AS is_array
  FROM pg_attribute WHERE attrelid = ${TABLE} AND attnum > 0 AND NOT attisdropped
  UNION ALL
  SELECT attnum, step + 1, inner_type, greatest(modifier, typtypmod), is_array OR typtype <> 'd'
  FROM walk, LATERAL (
    SELECT typtype, typtypmod, CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END AS inner_type
    FROM pg_type WHERE oid = type AND (typtype = 'd' OR (typcategory = 'A' AND typelem <> 0)) OFFSET 0) AS outer_type
)
SELECT json_build_object(
  'name', attname,
  'declared', format_type(atttypid, atttypmod),
  'underlying', format_type(CASE WHEN is_array THEN typarray ELSE type END, modifier),
  'unmodified', format_type(CASE WHEN is_array THEN typarray ELSE type END, -1),
  'scalar', CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname ELSE '' END,
  'modifier', modifier,
  'isArray', is_array,
  'isEnum', typtype = 'e',
  'hasParts', typtype IN ('c', 'r', 'm'),
  'collation', nullif(attcollation, 0)::regcollation::text,
  'isNotNull', attnotnull,
  'isIdentity', attidentity <> '',
  'fallback', coalesce(pg_get_expr(adbin, adrelid), (SELECT pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE oid = atttypid)),
  'generatedFrom', CASE WHEN attgenerated <> '' THEN ${names(TABLE, usedBy('adbin'))} END)
FROM (SELECT DISTINCT ON (attnum) * FROM walk ORDER BY attnum, step DESC) scalars
JOIN pg_type ON oid = type JOIN pg_attribute USING (attnum) LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
WHERE attrelid = ${TABLE} ORDER BY attnum`;

const INDEXES = `
SELECT json_build_object(
  'parts', ARRAY(
    SELECT json_build_object(
      'expression', pg_get_indexdef(indexrelid, part + 1, false),
      'collation', nullif(indcollation[part], 0)::regcollation::text,
      'equals', ${operator(3)},
      'less', ${operator(1)})
    FROM generate_series(0, indnkeyatts - 1) AS part),
  'columns', ${names(TABLE, indexed('i'))},
  'hasExpressions', indexprs IS NOT NULL,
  'predicate', pg_get_expr(indpred, indrelid),
  'predicateColumns', ${names(TABLE, usedBy('indpred'))},
  'matchesNulls', indnullsnotdistinct)
FROM pg_index i WHERE indrelid = ${TABLE} AND indisunique AND indimmediate AND indisvalid ORDER BY indexrelid`;

const CONSTRAINTS = `
WITH RECURSIVE family AS (SELECT ${TABLE}::oid AS member UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = member)
SELECT json_build_object(
  'name', conname,
  'qualifiedName', format('%s.%I', connamespace::regnamespace, conname),
  'kind', CASE WHEN contype = 'p' THEN 'u' ELSE contype END,
  'columns', ${names('member', 'CASE WHEN conrelid = member THEN conkey ELSE confkey END')},
  'expression', pg_get_expr(conbin, conrelid),
  'isOwn', conrelid = ${TABLE} AND conparentid = 0,
  'isDeferrable', condeferrable,
  'isDeferred', condeferred,
  'hasNamesake', EXISTS (SELECT FROM pg_constraint other
    WHERE (other.conname, other.connamespace, other.condeferrable) = (own.conname, own.connamespace, false)),
  'references', CASE WHEN confrelid = conrelid THEN ${names('confrelid', 'confkey')} END)
FROM family JOIN pg_constraint own ON member IN (conrelid, confrelid) WHERE contype IN ('c', 'f', 'p', 'u', 'x')
UNION ALL
SELECT json_build_object(
  'name', (SELECT relname FROM pg_class WHERE oid = indexrelid),
  'qualifiedName', indexrelid::regclass::text,
  'kind', CASE WHEN indisexclusion THEN 'x' ELSE 'u' END,
  'columns', ${names('member', `(${indexed('i')} || ${usedBy('indpred')})`)},
  'expression', pg_get_expr(indexprs, indrelid),
  'isOwn', indrelid = ${TABLE},
  'isDeferrable', false,
  'isDeferred', false,
  'hasNamesake', false,
  'references', NULL)
FROM family JOIN pg_index i ON indrelid = member`;

/** The bits of `tgtype` for FOR EACH ROW, BEFORE and INSERT. */
const BEFORE_INSERT = 0b111;

const DESCRIBE = `
SELECT json_build_object(
  'place', ${PLACE},
  'stamp', ${stampOf(TABLE)},
  'kind', relkind,
  'hasRowSecurity', relrowsecurity,
  'hasRules', EXISTS (SELECT FROM pg_rewrite WHERE ev_class = ${TABLE} AND rulename <> '_RETURN'),
  'hasInsertTrigger', EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (
    SELECT relid FROM pg_partition_tree(${TABLE}) UNION SELECT ${TABLE}) AND tgtype & ${BEFORE_INSERT} = ${BEFORE_INSERT}),
  'columns', ARRAY(${COLUMNS}),
  'indexes', ARRAY(${INDEXES}),
  'constraints', ARRAY(${CONSTRAINTS})
)::text AS description FROM pg_class WHERE oid = ${TABLE}`;

/** Gives a `Description` as JSON. */
export async function describeTable(run: RunStatements, table: string): Promise<string> {
  const [reply] = await run([{ text: DESCRIBE, values: [table], isHot: true }]);
  return reply?.rows[0]?.[0] as string;
}
