// A target reads its table's description once and keeps it, although the table may be altered at any time. So the description
// has a stamp: a short text that changes whenever the table's rows in the catalog do. Each write compares it with the current one, and
// fails if it differs. The write holds the table's lock by then, so no ALTER TABLE can come between the check and the rows.
//
// The write checks and fails, rather than asking first, because it may be sent in a round trip that also commits.

/** SQL for the settings that decide how the catalog prints the constants in a default, and how a statement's are read. */
export const STYLES = `concat_ws(' ', current_setting('DateStyle'), current_setting('IntervalStyle'), current_setting('lc_monetary'))`;

/**
 * Whether the constants in a description mean the same under any other styles. Only then may a write be prepared, since
 * after an ANALYZE PostgreSQL reads it anew under the session's styles of that moment, and keeps the constants as it read them.
 * An ISO date and an interval in these styles have only one reading. An amount of money has no such form.
 */
export const hasPlainConstants = (styles: string, description: string): boolean =>
  /^ISO, \w+ (postgres|postgres_verbose|iso_8601) /.test(styles) && !description.includes(`'::money`);

/** SQL for the place: those styles, and the settings that decide which table a name means. */
export const PLACE = `concat_ws(' ', current_database(), current_schemas(false), ${STYLES})`;

/** SQL for the number of the transaction that last changed a catalog row. */
const CHANGED_BY = 'xmin::text::int8';
const FIRST_USER_OID = 16384;

/** SQL for the stamp. It changes with the table's columns, their domains and defaults, and its indexes, constraints, triggers and rules. */
export const stampOf = (table: string): string => `concat_ws(' ',
  extract(epoch FROM pg_postmaster_start_time()), ${table}::oid,
  (SELECT sum(${CHANGED_BY} + atttypid::int8 + atttypmod + CASE WHEN atttypid < ${FIRST_USER_OID} THEN 0
    ELSE (SELECT ${CHANGED_BY} FROM pg_type WHERE oid = atttypid) END) FROM pg_attribute WHERE attrelid = ${table} AND attnum > 0),
  (SELECT sum(${CHANGED_BY}) FROM pg_index WHERE indrelid = ${table}),
  (SELECT sum(${CHANGED_BY}) FROM pg_constraint WHERE conrelid = ${table}),
  (SELECT concat(relhasrules, relrowsecurity) FROM pg_class WHERE oid = ${table}),
  (SELECT sum(${CHANGED_BY}) FROM pg_trigger WHERE tgrelid = ${table}))`;

/** A condition that is true, or else fails its statement. Plain SQL has no RAISE, so it casts the message to a boolean. */
export const assertion = (condition: string, message: string): string =>
  `(CASE WHEN ${condition} THEN 'true' ELSE 'etl-contract: ${message}' END)::boolean`;

/** What PostgreSQL's log shows when a write finds another stamp. */
export const TABLE_CHANGED = 'the table has changed and will be read again (nothing is wrong)';
