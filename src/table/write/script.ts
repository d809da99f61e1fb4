// A script runs any number of statements in one round trip, as the steps of a PL/pgSQL loop. Steps with the same text
// share one plan. A DO block has neither parameters nor a result, so a cursor brings the values in and the outcome out.
import type { Parameter } from '../../postgres/driver/driver.js';
import { literal } from '../../postgres/identifier.js';
import type { RunStatements } from '../../store/tx-lookup.js';

export interface Step {
  /** PL/pgSQL, in which `$1`, `$2` and so on are the values. It may add to `etl_inserted` and `etl_updated`. */
  readonly text: string;
  readonly values?: readonly Parameter[];
  /** How many of the following steps are left out if this one succeeds. */
  readonly replaces?: number;
}

/**
 * The steps run in sections, each of which is a subtransaction. A step ends its section with one of these two. `KEEP`
 * leaves the section's block, and `UNDO` raises the error that the block catches.
 */
export const KEEP = 'EXIT etl_section';
export const UNDO = `RAISE SQLSTATE 'ET030'`;

/** In the first line of a statement, this tells its own errors from those of a statement inside a trigger. */
export const OWN_STATEMENT = '/* etl-contract */';

/** What a step does that a record can be at fault for: by its values, by a constraint, or by its size. */
export const RECORD_ERROR = /^(2[123]|42601|54)/;
const RECORD_CONDITIONS = `cardinality_violation OR data_exception OR integrity_constraint_violation OR syntax_error
  OR program_limit_exceeded`;

/** The error of a step, with the members that `pg` gives its own. Steps that fail alike share that of the first. */
export interface StepError extends Error {
  readonly code: string;
  /** Whether it came from the step's `OWN_STATEMENT`, from a RAISE in a function, or from elsewhere. */
  readonly origin: 'statement' | 'raise' | 'other';
  readonly schema: string;
  readonly table: string;
  readonly column: string;
  readonly constraint: string;
  readonly dataType: string;
}

export interface ScriptOutcome<Own extends Step> {
  readonly inserted: number;
  readonly updated: number;
  /** The steps that succeeded, in the order in which they did. Empty under `stop`. */
  readonly succeeded: readonly Own[];
  /** The last error of each step that failed, also if it succeeded later. */
  readonly errors: ReadonlyMap<Own, StepError>;
}

/**
 * What happens when a step has a `RECORD_ERROR`. Under `stop` the script fails. Under `note` the step is undone and the
 * script goes on. `retry` also runs the steps that broke a foreign key again, for as long as others succeed meanwhile.
 */
export type OnError = 'stop' | 'note' | 'retry';

const SETTINGS = ['lock_timeout', 'enable_seqscan', 'jit'];

const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

export async function runScript<Own extends Step>(
  run: RunStatements,
  steps: readonly Own[],
  onError: OnError,
): Promise<ScriptOutcome<Own>> {
  const kinds = new Map<string, number>();
  const values: (string | null | undefined)[] = [];
  let maxValues = 0;
  const layout = steps.map(({ text, values: own = [], replaces = 0 }) => {
    if (!kinds.has(text)) kinds.set(text, kinds.size);
    const start = values.length;
    for (const value of own) values.push(value instanceof Uint8Array ? utf8.decode(value) : value);
    maxValues = Math.max(maxValues, own.length);
    return `{${kinds.get(text)},${start},${replaces}}`;
  });
  const input = 'SELECT ARRAY(SELECT json_array_elements_text($1::text::json)), $2::text::integer[] AS steps';
  const [, , reply] = await run([
    { text: `DECLARE etl_script NO SCROLL CURSOR FOR ${input}`, values: [JSON.stringify(values), `{${layout}}`] },
    { text: `DO ${literal(program([...kinds.keys()], maxValues, onError))}` },
    { text: 'FETCH etl_script' },
    { text: 'CLOSE etl_script' },
  ]);

  const { inserted, updated, succeeded, failed, causes, errors } = JSON.parse(reply?.rows[0]?.[0] as string);
  const distinct = errors.map((facts: Error) => Object.assign(new Error(facts.message), facts));
  return {
    inserted,
    updated,
    succeeded: succeeded.map((step: number) => steps[step]),
    errors: new Map(failed.map((step: number, at: number) => [steps[step], distinct[causes[at] - 1]])),
  };
}

/** PL/pgSQL reads `$1` as the variable of that name, which is how it names the parameters of a function. */
function program(texts: readonly string[], maxValues: number, onError: OnError): string {
  const numbers = Array.from({ length: maxValues }, (_, at) => at + 1);
  const load = numbers.map((number) => `"$${number}" := etl_values[etl_start + ${number}];`).join(' ');
  return `#variable_conflict use_column
DECLARE
  etl_cursor refcursor := 'etl_script';
  etl_values text[];
  -- For each step: its text, where its values start, and how many steps it replaces.
  etl_steps integer[];
  etl_queue integer[];
  etl_at integer := 0;
  etl_step integer;
  etl_kind integer;
  etl_start integer;
  ${numbers.map((number) => `"$${number}" text;`).join(' ')}
  -- These are for the steps to use.
  etl_inserted integer := 0;
  etl_updated integer := 0;
  etl_new integer;
  etl_changed integer;
  etl_row record;
  etl_is_restored boolean;
  -- Steps may change these settings until the script ends.
  ${SETTINGS.map((name) => `etl_${name} text := current_setting('${name}');`).join(' ')}
  -- These become the outcome. A step in etl_failed has the error whose number is at the same place in etl_causes.
  etl_succeeded integer[] := '{}';
  etl_failed integer[] := '{}';
  etl_causes integer[] := '{}';
  etl_errors json[] := '{}';
  etl_signatures text[] := '{}';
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
        etl_kind := etl_steps[etl_step][1];
        etl_start := etl_steps[etl_step][2];
        ${load}
        BEGIN
          ${dispatch(texts, 0, texts.length)}
          ${onError === 'stop' ? '' : NOTE_OUTCOME}
        END;
      END LOOP;
    EXCEPTION WHEN SQLSTATE 'ET030' THEN
      NULL;
    END;
    ${onError === 'retry' ? QUEUE_POSTPONED : ''}
  END LOOP;
  PERFORM ${SETTINGS.map((name) => `set_config('${name}', etl_${name}, true)`)};
  OPEN etl_cursor FOR SELECT json_build_object('inserted', etl_inserted, 'updated', etl_updated,
    'succeeded', etl_succeeded, 'failed', etl_failed, 'causes', etl_causes, 'errors', etl_errors)::text AS outcome;
END`;
}

/** Finds a step's text by halving, since sparse records for a view can make thousands of them. */
function dispatch(texts: readonly string[], from: number, to: number): string {
  if (to - from <= 1) return `${texts[from] ?? 'NULL'};`;
  const middle = (from + to) >> 1;
  return `IF etl_kind < ${middle} THEN ${dispatch(texts, from, middle)} ELSE ${dispatch(texts, middle, to)} END IF;`;
}

const NOTE_OUTCOME = `
  etl_succeeded[cardinality(etl_succeeded) + 1] := etl_step - 1;
  etl_has_progress := true;
  etl_at := etl_at + etl_steps[etl_step][3];
EXCEPTION WHEN lock_not_available THEN
  -- A limit that a step has set is against deadlocks, and there can be none while nobody waits for this transaction.
  IF current_setting('lock_timeout') = etl_lock_timeout
    OR EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))) THEN
    RAISE;
  END IF;
  etl_at := etl_at - 1;
WHEN ${RECORD_CONDITIONS} THEN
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
      etl_errors[cause] := json_build_object('severity', 'ERROR', 'code', SQLSTATE, 'message', SQLERRM, 'detail', detail,
        'origin', origin, 'schema', schema_name, 'table', table_name, 'column', column_name,
        'constraint', constraint_name, 'dataType', type_name);
    END IF;
    etl_failed[cardinality(etl_failed) + 1] := etl_step - 1;
    etl_causes[cardinality(etl_failed)] := cause;
    IF SQLSTATE = '23503' AND etl_steps[etl_step][3] = 0 THEN
      etl_postponed[cardinality(etl_postponed) + 1] := etl_step;
    END IF;
  END;`;

/** Each pass goes the other way, so that a sorted chain of records takes two passes at most, whichever way it points. */
const QUEUE_POSTPONED = `
IF etl_at = cardinality(etl_queue) AND etl_has_progress THEN
  etl_queue := ARRAY(SELECT etl_item FROM unnest(etl_postponed) WITH ORDINALITY AS listed (etl_item, etl_place)
    ORDER BY etl_place DESC);
  etl_at := 0;
  etl_postponed := '{}';
  etl_has_progress := false;
END IF;`;
