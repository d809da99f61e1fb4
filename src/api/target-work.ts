import type { JsonObject } from '../json/exact-number.js';
import { readJsonArray } from '../json/parse.js';
import type { Work } from '../store/store.js';
import type { Target } from '../store/target.js';
import { type Identity, parseContext } from './principal.js';

/** Checked records as text, and parsed too where that has already been done. */
interface Input {
  readonly json: string;
  readonly records?: JsonObject[];
}

/** Calls a target as a store's work, in the same way for a request and for a job. */
export function targetWork(target: Target, input: Input, { principal, contextJson }: Identity): Work<unknown> {
  let unused = input.records;
  return (tx, deadline) => {
    // A try that was rolled back may have changed its records, so each later one gets fresh ones.
    const records = unused ?? (readJsonArray(Buffer.from(input.json)).elements as JsonObject[]);
    unused = undefined;
    return target(records, {
      tx,
      json: input.json,
      principal,
      context: parseContext(contextJson),
      get signal() {
        return deadline.signal;
      },
    });
  };
}
