// A script runs any number of statements in one round trip. Each statement is a step of a PL/pgSQL loop in a DO block, which
// program.ts writes. A DO block has neither parameters nor a result, so a cursor brings the values in and the outcome out.
import type { Parameter } from '../../postgres/driver/driver.js';
import { literal } from '../../postgres/identifier.js';
import type { RunStatements } from '../../store/tx-lookup.js';
import { type OnError, program } from './program.js';

/** The positions of the records that one statement deals with, in ascending order. */
export type Part = readonly number[];

export interface Step {
  /** PL/pgSQL, in which `$1`, `$2` and so on are the `values`. Steps with the same text share one plan. */
  readonly text: string;
  readonly values?: readonly Parameter[];
  /** The records that the step writes or judges. The script does not read this: it is for whoever reads the outcome. */
  readonly part?: Part;
  /** How many of the following steps are left out if this one succeeds. */
  readonly replaces?: number;
}

/** The error of a step, with the members that `pg` gives its own errors. Steps that fail alike share the first one's. */
export interface StepError extends Error {
  readonly code: string;
  /** Whether it came from the step's own statement, from a RAISE in a function, or from something else that a trigger did. */
  readonly origin: 'statement' | 'raise' | 'other';
  readonly schema: string;
  readonly table: string;
  readonly column: string;
  readonly constraint: string;
  readonly dataType: string;
}

export interface ScriptOutcome {
  /** The rows that the steps have counted. */
  readonly inserted: number;
  readonly updated: number;
  readonly deleted: number;
  /** The steps that succeeded, in the order in which they did. It is empty if `onError` is `stop`. */
  readonly succeeded: readonly Step[];
  /** The last error of each step that failed, also if the step succeeded when it was run again. */
  readonly errors: ReadonlyMap<Step, StepError>;
}

const READ_INPUT = 'SELECT ARRAY(SELECT json_array_elements_text($1::text::json)), $2::text::integer[] AS steps';
const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

export async function runScript(run: RunStatements, steps: readonly Step[], onError: OnError): Promise<ScriptOutcome> {
  const textNumbers = new Map<string, number>();
  const allValues: (string | null | undefined)[] = [];
  let maxValues = 0;
  const stepTable = steps.map(({ text, values = [], replaces = 0 }) => {
    if (!textNumbers.has(text)) textNumbers.set(text, textNumbers.size);
    const start = allValues.length;
    for (const value of values) allValues.push(value instanceof Uint8Array ? utf8.decode(value) : value);
    maxValues = Math.max(maxValues, values.length);
    return `{${textNumbers.get(text)},${start},${replaces}}`;
  });
  const input = [JSON.stringify(allValues), `{${stepTable}}`];
  const [, , reply] = await run([
    { text: `DECLARE etl_script NO SCROLL CURSOR FOR ${READ_INPUT}`, values: input },
    { text: `DO ${literal(program([...textNumbers.keys()], maxValues, onError))}` },
    { text: 'FETCH etl_script' },
    { text: 'CLOSE etl_script' },
  ]);

  const { inserted, updated, deleted, succeeded, failed, causes, errors } = JSON.parse(reply?.rows[0]?.[0] as string);
  const distinctErrors = errors.map((facts: Error) => Object.assign(new Error(facts.message), facts));
  return {
    inserted,
    updated,
    deleted,
    succeeded: succeeded.map((step: number) => steps[step - 1]),
    errors: new Map(failed.map((step: number, at: number) => [steps[step - 1], distinctErrors[causes[at] - 1]])),
  };
}
