// The queries that ask PostgreSQL's catalog about a table. `describeTable` gives the `TableFacts` of facts.ts.
import type { Statement } from '../../postgres/driver/driver.js';
import type { Savepoints } from '../savepoints.js';
import { PLACE, STYLES, stampOf } from './stamp.js';

const TABLE = '$1::text::regclass';

/** SQL for the names of the columns with these numbers, in the same order. */
const names = (table: string, numbers: string): string => `ARRAY(
  SELECT attname FROM unnest(${numbers}) WITH ORDINALITY AS listed (number, place)
  JOIN pg_attribute ON attrelid = ${table} AND attnum = number ORDER BY place)`;

/** SQL for the numbers of the columns that a stored expression reads. */
const usedBy = (tree: string): string =>
  `ARRAY(SELECT DISTINCT found[1]::int2 FROM regexp_matches(${tree}::text, ':varattno ([0-9]+)', 'g') AS found)`;

/** SQL for the numbers of the columns that an index is on, also through an expression. */
const indexed = (index: string): string =>
  `((${index}.indkey::int2[])[0:${index}.indnkeyatts - 1] || ${usedBy(`${index}.indexprs`)})`;

/** SQL for the names of the columns that an index is on, or that its condition reads. */
const examinedBy = (index: string): string =>
  names(`${index}.indrelid`, `(${indexed(index)} || ${usedBy(`${index}.indpred`)})`);

const INDEX_NAME = '(SELECT relname FROM pg_class WHERE oid = indexrelid)';

/** SQL for an operator of one part of the index `i`. In a B-tree, strategy 1 is "less than" and 3 is "equal". */
const operator = (strategy: number): string => `(
  SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)
  FROM pg_opclass class JOIN pg_amop ON amopfamily = opcfamily AND amoplefttype = opcintype AND amoprighttype = opcintype
  JOIN pg_operator operator ON operator.oid = amopopr WHERE class.oid = i.indclass[part] AND amopstrategy = ${strategy})`;

// `walk` follows each column's type through its domains and array types. Its last step is the scalar type inside them.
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
  'scalar', coalesce(
    (SELECT extname || '.' || typname FROM pg_depend JOIN pg_extension ON pg_extension.oid = refobjid
      WHERE classid = 'pg_type'::regclass AND objid = type AND deptype = 'e'),
    CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname ELSE '' END),
  'modifier', modifier,
  'isArray', is_array,
  'isEnum', typtype = 'e',
  'hasParts', typtype IN ('c', 'r', 'm'),
  'collation', nullif(attcollation, 0)::regcollation::text,
  'isNotNull', attnotnull,
  'isIdentity', attidentity <> '',
  'isAlwaysGenerated', attidentity = 'a' OR attgenerated <> '',
  'fallback', coalesce(pg_get_expr(adbin, adrelid), (SELECT pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE oid = atttypid)),
  'generatedFrom', CASE WHEN attgenerated <> '' THEN ${names(TABLE, usedBy('adbin'))} END)
FROM (SELECT DISTINCT ON (attnum) * FROM walk ORDER BY attnum, step DESC) scalars
JOIN pg_type ON oid = type JOIN pg_attribute USING (attnum) LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
WHERE attrelid = ${TABLE} ORDER BY attnum`;

const INDEXES = `
SELECT json_build_object(
  'name', ${INDEX_NAME},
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
FROM pg_index i WHERE indrelid = ${TABLE} AND indisunique AND indimmediate AND indisvalid AND NOT indisexclusion
ORDER BY indexrelid`;

const DEFERRAL = `
  'isDeferrable', coalesce(own.condeferrable, false),
  'deferredName', CASE WHEN own.condeferred AND NOT EXISTS (SELECT FROM pg_constraint other
    WHERE (other.conname, other.connamespace, other.condeferrable) = (own.conname, own.connamespace, false))
    THEN format('%s.%I', own.connamespace::regnamespace, own.conname) END`;

const CONSTRAINTS = `
SELECT json_build_object(
  'name', conname,
  'kind', contype,
  'columns', ${names('conrelid', 'conkey')},
  'expression', CASE WHEN conrelid = ${TABLE} THEN pg_get_expr(conbin, conrelid) END,
  'references', CASE WHEN confrelid = conrelid THEN ${names('confrelid', 'confkey')} END, ${DEFERRAL})
FROM family JOIN pg_constraint own ON conrelid = member
WHERE CASE WHEN member = ${TABLE} THEN contype IN ('c', 'f') ELSE contype = 'c' AND conislocal END
UNION ALL
SELECT json_build_object(
  'name', ${INDEX_NAME},
  'kind', CASE WHEN indisexclusion THEN 'x' WHEN indisunique THEN 'u' ELSE 'i' END,
  'columns', ${examinedBy('i')},
  'expression', pg_get_expr(indexprs, indrelid),
  'references', NULL, ${DEFERRAL})
FROM pg_index i LEFT JOIN pg_constraint own ON conrelid = indrelid AND conindid = indexrelid AND contype <> 'f'
WHERE indrelid = ${TABLE}
UNION ALL
SELECT json_build_object(
  'name', conname,
  'kind', 'r',
  'columns', ${names('confrelid', 'confkey')},
  'expression', NULL,
  'references', NULL, ${DEFERRAL})
FROM pg_constraint own
WHERE confrelid = ${TABLE} AND conrelid <> confrelid AND condeferred AND has_schema_privilege(connamespace, 'USAGE')`;

/** The bits of `tgtype` for FOR EACH ROW, BEFORE and INSERT or DELETE. */
const BEFORE_INSERT = 0b0111;
const BEFORE_DELETE = 0b1011;

/** Up to this number of partitions, it costs little that a statement which reads the table locks them all. */
const FEW_PARTITIONS = 16;

// `family` is the table with all its partitions and child tables. Unlike `pg_partition_tree`, it does not lock them.
const DESCRIBE = `
WITH RECURSIVE family AS (SELECT ${TABLE}::oid AS member UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = member),
triggers AS (SELECT tgtype FROM family JOIN pg_trigger ON tgrelid = member WHERE NOT tgisinternal)
SELECT json_build_object(
  'place', ${PLACE},
  'styles', ${STYLES},
  'stamp', ${stampOf(TABLE)},
  'kind', relkind,
  'hasRowSecurity', relrowsecurity,
  'hasRules', EXISTS (SELECT FROM pg_rewrite WHERE ev_class = ${TABLE} AND rulename <> '_RETURN'),
  'hasTriggers', EXISTS (SELECT FROM triggers)
    OR EXISTS (SELECT FROM pg_constraint WHERE confrelid = ${TABLE} AND confupdtype IN ('n', 'd')),
  'hasInsertTrigger', EXISTS (SELECT FROM triggers WHERE tgtype & ${BEFORE_INSERT} = ${BEFORE_INSERT}),
  'hasDeleteTrigger', EXISTS (SELECT FROM triggers WHERE tgtype & ${BEFORE_DELETE} = ${BEFORE_DELETE}),
  'mayHaveChunks', EXISTS (SELECT FROM pg_extension WHERE extname = 'timescaledb'),
  'manyPartitionsBy', ARRAY(
    SELECT DISTINCT attname FROM family JOIN pg_partitioned_table ON partrelid = member
    JOIN pg_attribute ON attrelid = member AND attnum = ANY (partattrs)
    WHERE (SELECT count(*) FROM family) > 1 + ${FEW_PARTITIONS} ORDER BY 1),
  'columns', ARRAY(${COLUMNS}),
  'indexes', ARRAY(${INDEXES}),
  'constraints', ARRAY(${CONSTRAINTS})
)::text AS description FROM pg_class WHERE oid = ${TABLE}`;

/** The planner's estimate for a catalog query grows with the whole database, and JIT would then compile it for seconds. */
const WITHOUT_JIT: Statement = { text: `DO 'BEGIN PERFORM set_config(''jit'', ''off'', true); END'` };

/** Gives the table's `TableFacts` as JSON. */
export async function describeTable(db: Savepoints, table: string): Promise<string> {
  const [, reply] = await db.runAndUndo([WITHOUT_JIT, { text: DESCRIBE, values: [table] }]);
  return reply?.rows[0]?.[0] as string;
}

/** A constraint or index as an error names it. Its table may be a partition, or a table that points to ours. */
export interface NamedConstraint {
  readonly schema: string;
  readonly table: string;
  readonly constraint: string;
}

const isPartOfTable = (relation: string): string =>
  `(${relation} = ${TABLE} OR ${TABLE} IN (SELECT pg_partition_ancestors(${relation})))`;

const CONSTRAINT_SCOPES = `
SELECT to_json(coalesce(
  (SELECT CASE WHEN ${isPartOfTable('confrelid')} AND NOT ${isPartOfTable('conrelid')}
    THEN ${names('confrelid', 'confkey')} ELSE ${names('conrelid', 'conkey')} END
  FROM pg_constraint WHERE conrelid = relation AND conname = named ->> 'constraint' AND contype IN ('c', 'f')),
  (SELECT ${examinedBy('i')} FROM pg_index i WHERE indrelid = relation AND ${INDEX_NAME} = named ->> 'constraint'),
  '{}'))::text AS columns,
  EXISTS (SELECT FROM pg_inherits WHERE inhrelid = relation AND inhparent = ${TABLE})::text AS is_child
FROM unnest(ARRAY(SELECT json_array_elements($2::text::json))) WITH ORDINALITY AS listed (named, place), LATERAL (
  SELECT (SELECT pg_class.oid FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relname = (named ->> 'table')::name AND nspname = (named ->> 'schema')::name) AS relation OFFSET 0) AS found
ORDER BY place`;

export interface ConstraintScope {
  /** The columns of our table that a constraint looks at. */
  readonly columns: readonly string[];
  /** Whether it belongs to a table that inherits from ours. */
  readonly isOfChildTable: boolean;
}

/** Looks up the constraints that errors have named. The description does not have those of other tables. */
export async function findConstraintScopes(
  db: Savepoints,
  ownTable: string,
  constraints: readonly NamedConstraint[],
): Promise<ConstraintScope[]> {
  if (constraints.length === 0) return [];
  const named = JSON.stringify(constraints, ['schema', 'table', 'constraint']);
  const [reply] = await db.run([{ text: CONSTRAINT_SCOPES, values: [ownTable, named], isHot: true }]);
  return (
    reply?.rows.map(([columns, isChild]) => ({
      columns: JSON.parse(columns as string),
      isOfChildTable: isChild === 'true',
    })) ?? []
  );
}
