// Writes src/postgres/sql/schema.sql from the built package: `npm run build && node scripts/write-schema.js`.
// It runs the migrations on PGlite and prints the catalog. The lock file pins PGlite, so the text is the same on every
// machine, which that of pg_dump is not.
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { PGlite } from '@electric-sql/pglite';
import { migrations } from 'etl-contract/postgres';

export const SCHEMA_FILE = fileURLToPath(new URL('../src/postgres/sql/schema.sql', import.meta.url));

const HEADER = `-- The schema as it stands after all migrations: first the tables and types, then the functions.
-- This file is for reading, and is never run. scripts/write-schema.js generates it, so do not edit it. To change the
-- schema, add a migration. The comments above tables, columns and functions come from COMMENT ON statements.`;

const RELATIONS = `
  SELECT oid::regclass::text AS name, relkind = 'r' AS is_table, obj_description(oid, 'pg_class') AS comment,
    array_to_string(reloptions, ', ') AS options
  FROM pg_class WHERE relnamespace = 'etl_contract'::regnamespace AND relkind IN ('r', 'c') ORDER BY relkind DESC, oid`;

const COLUMNS = `
  SELECT col_description(attrelid, attnum) AS comment, concat_ws(' ', attname, format_type(atttypid, atttypmod),
    (SELECT 'COLLATE ' || quote_ident(collname) FROM pg_collation WHERE oid = attcollation AND collname <> 'default'),
    CASE WHEN attnotnull THEN 'NOT NULL' END, 'DEFAULT ' || pg_get_expr(adbin, adrelid)) AS sql
  FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
  WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`;

const CONSTRAINTS = `
  SELECT pg_get_constraintdef(oid) AS sql FROM pg_constraint WHERE conrelid = $1::regclass AND contype <> 'n' ORDER BY oid`;

const INDEXES = `
  SELECT obj_description(indexrelid, 'pg_class') AS comment, replace(pg_get_indexdef(indexrelid), ' USING btree', '') AS sql
  FROM pg_index WHERE indrelid = $1::regclass AND NOT indisprimary ORDER BY indexrelid`;

const TRIGGERS = `
  SELECT obj_description(oid, 'pg_trigger') AS comment, pg_get_triggerdef(oid, true) AS sql
  FROM pg_trigger WHERE tgrelid = $1::regclass AND NOT tgisinternal ORDER BY oid`;

const FUNCTIONS = `
  SELECT obj_description(oid, 'pg_proc') AS comment, format(E'CREATE FUNCTION %s(%s)\\nRETURNS %s %s AS $$%s$$',
    oid::regproc, pg_get_function_arguments(oid), pg_get_function_result(oid),
    concat_ws(' ', 'LANGUAGE', (SELECT lanname FROM pg_language WHERE oid = prolang),
      CASE provolatile WHEN 's' THEN 'STABLE' WHEN 'i' THEN 'IMMUTABLE' END, CASE WHEN prosecdef THEN 'SECURITY DEFINER' END
    ) || coalesce(E'\\nSET ' || array_to_string(proconfig, ' SET '), ''), prosrc) AS sql
  FROM pg_proc WHERE pronamespace = 'etl_contract'::regnamespace ORDER BY oid`;

const withComment = ({ comment, sql }) => (comment ? `${comment.trim().replace(/^ */gm, '-- ')}\n${sql}` : sql);
const asStatement = (part) => `${withComment(part)};`;

async function printRelation(rowsOf, { name, is_table: isTable, comment, options }) {
  const members = [...(await rowsOf(COLUMNS, name)), ...(await rowsOf(CONSTRAINTS, name))];
  const body = members.map(withComment).join(',\n').replace(/^/gm, '  ');
  const sql = `CREATE ${isTable ? `TABLE ${name}` : `TYPE ${name} AS`} (\n${body}\n)${options ? ` WITH (${options})` : ''}`;
  const attached = [...(await rowsOf(INDEXES, name)), ...(await rowsOf(TRIGGERS, name))];
  return [{ comment, sql }, ...attached].map(asStatement).join('\n');
}

export async function printSchema() {
  const db = await PGlite.create();
  const rowsOf = async (sql, ...values) => (await db.query(sql, values)).rows;
  try {
    for (const { sql } of migrations()) await db.exec(sql);
    const parts = [HEADER];
    for (const relation of await rowsOf(RELATIONS)) parts.push(await printRelation(rowsOf, relation));
    parts.push(...(await rowsOf(FUNCTIONS)).map(asStatement));
    return `${parts.join('\n\n').replaceAll('"etl_contract"', 'etl_contract').replace(/ +$/gm, '')}\n`;
  } finally {
    await db.close();
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) writeFileSync(SCHEMA_FILE, await printSchema());
