// The PL/pgSQL program of a script (see script.ts). For each step in its queue, it loads the step's values into variables
// that are named "$1", "$2" and so on, and runs the step's text. PL/pgSQL takes `$1` for the variable of that name, so a
// step can have the same SQL as a statement with parameters.
import { isRefusedByDatabase } from '../../postgres/driver/classify.js';
import { sqlStateOf } from '../../store/error-facts.js';

/**
 * What happens when a step has an error that a record may have caused. Any other error always fails the script.
 * - `stop`: the script fails.
 * - `note`: the step is undone, its error is noted, and the script goes on.
 * - `retry`: as `note`, but the steps that broke a foreign key run again at the end, for as long as some step succeeds.
 */
export type OnError = 'stop' | 'note' | 'retry';

/**
 * Whether a record may have caused the error: by a repeated key, a value, a constraint, a text that a type parses, or its size.
 * PostGIS and hstore raise the internal error XX000 for a text that they cannot read. From a pooler, it means something else.
 */
export const mayBeRecordError = (error: unknown): boolean =>
  /^(2[123]|42601|54|XX000)/.test(sqlStateOf(error) ?? '') && isRefusedByDatabase(error);

/** The same errors by their names in PL/pgSQL. */
const RECORD_ERRORS = `cardinality_violation OR data_exception OR integrity_constraint_violation OR syntax_error
  OR program_limit_exceeded OR internal_error`;

/** The SQLSTATE of every broken constraint starts with this. */
export const INTEGRITY_VIOLATION = '23';

/** A step puts this in the first line of its statement, to tell the statement's errors from those inside a trigger. */
export const OWN_STATEMENT = '/* etl-contract */';

/** The steps run in a subtransaction, called a section. A step may end it with one of these, and a new one then begins. */
export const KEEP_SECTION = 'EXIT etl_section';
export const UNDO_SECTION = `RAISE SQLSTATE 'ET030'`;

/** Steps may change these settings. The program restores them at its end. */
const SETTINGS = ['lock_timeout', 'enable_seqscan', 'jit'];

/** `texts` are the distinct texts of the steps, and `maxValues` is the most values that any step has. */
export function program(texts: readonly string[], maxValues: number, onError: OnError): string {
  const numbers = Array.from({ length: maxValues }, (_, at) => at + 1);
  // The first line lets a column of the table have the same name as one of the variables.
  return `#variable_conflict use_column
DECLARE
  etl_cursor refcursor := 'etl_script';
  -- The values of all steps, one after another.
  etl_values text[];
  -- A row for each step: the number of its text, where its values start, and how many steps it replaces.
  etl_steps integer[];
  -- The steps of the present pass, and how many of them have been started.
  etl_queue integer[];
  etl_at integer := 0;
  -- The step that is running.
  etl_step integer;
  etl_text integer;
  etl_start integer;
  ${numbers.map((number) => `"$${number}" text;`).join(' ')}
  ${SETTINGS.map((name) => `etl_${name} text := current_setting('${name}');`).join(' ')}
  -- For the steps of steps.ts: the rows written so far, and those of the present step.
  etl_inserted integer := 0;
  etl_updated integer := 0;
  etl_deleted integer := 0;
  etl_new integer;
  etl_changed integer;
  etl_gone integer;
  -- For the steps of old-versions.ts.
  etl_row record;
  etl_is_restored boolean;
  -- The outcome. For each step in etl_failed, etl_causes has the number of its error in etl_errors.
  etl_succeeded integer[] := '{}';
  etl_failed integer[] := '{}';
  etl_causes integer[] := '{}';
  etl_errors json[] := '{}';
  -- For each error in etl_errors, a text by which to know it again.
  etl_signatures text[] := '{}';
  -- The steps of this pass that broke a foreign key, and whether any step of this pass has succeeded.
  etl_postponed integer[] := '{}';
  etl_has_progress boolean := false;
BEGIN
  FETCH etl_cursor INTO etl_values, etl_steps;
  CLOSE etl_cursor;
  etl_queue := ARRAY(SELECT generate_subscripts(etl_steps, 1));
  WHILE etl_at < cardinality(etl_queue) LOOP
    <<etl_section>>
    BEGIN
      WHILE etl_at < cardinality(etl_queue) LOOP
        etl_at := etl_at + 1;
        etl_step := etl_queue[etl_at];
        etl_text := etl_steps[etl_step][1];
        etl_start := etl_steps[etl_step][2];
        ${numbers.map((number) => `"$${number}" := etl_values[etl_start + ${number}];`).join(' ')}
        BEGIN
          ${chooseText(texts, 0, texts.length)}
          ${onError === 'stop' ? '' : `${NOTE_SUCCESS} EXCEPTION ${KEEP_WAITING} ${NOTE_ERROR}`}
        END;
      END LOOP;
    EXCEPTION WHEN SQLSTATE 'ET030' THEN
      NULL;
    END;
    ${onError === 'retry' ? START_NEXT_PASS : ''}
  END LOOP;
  PERFORM ${SETTINGS.map((name) => `set_config('${name}', etl_${name}, true)`)};
  OPEN etl_cursor FOR SELECT json_build_object('inserted', etl_inserted, 'updated', etl_updated, 'deleted', etl_deleted,
    'succeeded', etl_succeeded, 'failed', etl_failed, 'causes', etl_causes, 'errors', etl_errors)::text AS outcome;
END`;
}

/** Runs the text with the number `etl_text`. It is a binary search, since sparse records for a view can make thousands. */
function chooseText(texts: readonly string[], from: number, to: number): string {
  if (to - from <= 1) return `${texts[from] ?? 'NULL'};`;
  const middle = (from + to) >> 1;
  return `IF etl_text < ${middle} THEN ${chooseText(texts, from, middle)} ELSE ${chooseText(texts, middle, to)} END IF;`;
}

const NOTE_SUCCESS = `
etl_succeeded[cardinality(etl_succeeded) + 1] := etl_step;
etl_has_progress := true;
etl_at := etl_at + etl_steps[etl_step][3];`;

/**
 * give-way.ts sets a short `lock_timeout` against deadlocks. There can be none while no other transaction waits for this
 * one, so a step that runs into that limit is then simply run again. A limit that the host has set always holds.
 */
const KEEP_WAITING = `
WHEN lock_not_available THEN
  IF current_setting('lock_timeout') = etl_lock_timeout
    OR EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))) THEN
    RAISE;
  END IF;
  etl_at := etl_at - 1;`;

/** Keeps each kind of error only once, since 100,000 records may all break the same constraint. */
const NOTE_ERROR = `
WHEN ${RECORD_ERRORS} THEN
  DECLARE
    context text; detail text; schema_name text; table_name text; column_name text; constraint_name text; type_name text;
    origin text; signature text; cause integer;
  BEGIN
    GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT, schema_name = SCHEMA_NAME, table_name = TABLE_NAME,
      column_name = COLUMN_NAME, constraint_name = CONSTRAINT_NAME, type_name = PG_DATATYPE_NAME;
    -- The first line of the context is the innermost statement. The word RAISE is the same in every language.
    context := split_part(context, E'\\n', 1);
    origin := CASE WHEN strpos(context, '${OWN_STATEMENT}') > 0 THEN 'statement'
      WHEN context ~ '\\mRAISE\\M' THEN 'raise' ELSE 'other' END;
    signature := concat_ws(' ', SQLSTATE, origin, schema_name, table_name, column_name, constraint_name, type_name);
    cause := array_position(etl_signatures, signature);
    IF cause IS NULL THEN
      GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
      cause := cardinality(etl_signatures) + 1;
      etl_signatures[cause] := signature;
      -- An error without a routine would pass for that of a pooler.
      etl_errors[cause] := json_build_object('severity', 'ERROR', 'routine', 'unknown',
        'code', SQLSTATE, 'message', SQLERRM, 'detail', detail,
        'origin', origin, 'schema', schema_name, 'table', table_name, 'column', column_name,
        'constraint', constraint_name, 'dataType', type_name);
    END IF;
    etl_failed[cardinality(etl_failed) + 1] := etl_step;
    etl_causes[cardinality(etl_failed)] := cause;
    -- A step that replaces others is not run again, since those others now run in its place.
    IF SQLSTATE IN ('23503', '23001') AND etl_steps[etl_step][3] = 0 THEN
      etl_postponed[cardinality(etl_postponed) + 1] := etl_step;
    END IF;
  END;`;

/** Each pass runs in the opposite order, so that a sorted chain of records takes two passes at most, whichever way it points. */
const START_NEXT_PASS = `
IF etl_at = cardinality(etl_queue) AND etl_has_progress THEN
  etl_queue := ARRAY(SELECT etl_item FROM unnest(etl_postponed) WITH ORDINALITY AS listed (etl_item, etl_place)
    ORDER BY etl_place DESC);
  etl_at := 0;
  etl_postponed := '{}';
  etl_has_progress := false;
END IF;`;
