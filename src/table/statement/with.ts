/**
 * A query for the WITH of a statement. Its name would hide a table of the same name, so it has a dot, as in `"etl.written"`. In
 * the option `table`, a dot would stand for a schema.
 */
export interface NamedQuery {
  readonly name: string;
  readonly query: string;
}

/**
 * A SELECT with a WITH, in which the queries of `first` run to their end, one after another, before anything else. PostgreSQL
 * runs such a query when it is first read, and checks a condition without columns before it reads the FROM. `around` may make
 * the SELECT part of another statement, which then gets the WITH.
 */
export function selectAfter(
  first: readonly NamedQuery[],
  select: string,
  others: readonly NamedQuery[] = [],
  around = (query: string): string => query,
): string {
  const queries = [...first, ...others].map(({ name, query }) => `${name} AS (${query})`);
  const counts = first.map(({ name }) => `(SELECT count(*) FROM ${name})`);
  const query = `SELECT ${select} ${first.length > 0 ? `WHERE ${counts.join(' + ')} >= 0` : ''}`;
  return `WITH ${queries.join(', ')} ${around(query)}`;
}
