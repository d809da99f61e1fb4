// A description of a table is kept between transactions. Each statement that relies on one carries its stamp, and fails
// if the table now has another. The statement holds the table's lock by then, so no ALTER TABLE can slip in between.

/** Tells apart the tables that one name can mean, and the settings under which a default is printed another way. */
export const PLACE = `concat_ws(' ', current_database(), current_schemas(false), current_setting('DateStyle'),
  current_setting('IntervalStyle'), current_setting('lc_monetary'))`;

/** The transaction that last changed a catalog row. */
const WRITER = 'xmin::text::int8';
const FIRST_USER_OID = 16384;

/** Changes with the table's columns, their domains and defaults, and its indexes, constraints, triggers and rules. */
export const stampOf = (table: string): string => `concat_ws(' ',
  extract(epoch FROM pg_postmaster_start_time()), ${table}::oid,
  (SELECT sum(${WRITER} + atttypid::int8 + atttypmod + CASE WHEN atttypid < ${FIRST_USER_OID} THEN 0
    ELSE (SELECT ${WRITER} FROM pg_type WHERE oid = atttypid) END) FROM pg_attribute WHERE attrelid = ${table} AND attnum > 0),
  (SELECT sum(${WRITER}) FROM pg_index WHERE indrelid = ${table}),
  (SELECT sum(${WRITER}) FROM pg_constraint WHERE conrelid = ${table}),
  (SELECT concat(relhasrules, relrowsecurity) FROM pg_class WHERE oid = ${table}),
  (SELECT sum(${WRITER}) FROM pg_trigger WHERE tgrelid = ${table}))`;

/** A condition that is true, or else fails its statement with the message, for which SQL has no plainer way. */
export const assertion = (condition: string, message: string): string =>
  `(CASE WHEN ${condition} THEN 'true' ELSE 'etl-contract: ${message}' END)::boolean`;

export const TABLE_CHANGED = 'the table has changed and will be read again (nothing is wrong)';
