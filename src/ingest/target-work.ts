import type { JsonObject } from '../json/exact-number.js';
import { readJsonArray } from '../json/parse.js';
import type { Batch } from '../records/batch.js';
import type { Work } from '../store/store.js';
import type { Target } from '../store/target.js';
import { type Identity, parseContext } from './principal.js';

/** Calls a target as a store's work, in the same way for a request and for a job. Text is parsed when it is needed. */
export function targetWork(target: Target, input: Batch | Uint8Array | string, identity: Identity): Work<unknown> {
  let next: Batch | Uint8Array = typeof input === 'string' ? Buffer.from(input) : input;
  return (tx, deadline) => {
    const { records, json, bytes } = next instanceof Uint8Array ? parse(next) : next;
    // A try that is rolled back may have changed its records, so a later one gets fresh ones.
    next = bytes;
    return target(records, {
      tx,
      json,
      principal: identity.principal,
      context: parseContext(identity.contextJson),
      get signal() {
        return deadline.signal;
      },
    });
  };
}

function parse(bytes: Uint8Array): Pick<Batch, 'records' | 'json' | 'bytes'> {
  const { elements, text } = readJsonArray(bytes);
  return { records: elements as JsonObject[], json: text, bytes };
}
