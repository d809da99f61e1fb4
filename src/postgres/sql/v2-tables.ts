export const tablesV2 = (s: string): string => `
CREATE FUNCTION ${s}.ask_about(relation regclass, query text) RETURNS text LANGUAGE plpgsql AS $etl$
DECLARE
  answer text;
BEGIN
  EXECUTE query INTO answer USING relation;
  RETURN answer;
END $etl$;

-- For an answer that changes only with the table's definition. PostgreSQL calls an immutable function when it makes a
-- plan, and makes a new plan when the table changes. The inner function is volatile, and so sees the latest change.
CREATE FUNCTION ${s}.ask_when_planned(relation regclass, query text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $etl$
BEGIN
  RETURN ${s}.ask_about(relation, query);
END $etl$;
`;
