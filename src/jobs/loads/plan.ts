// The body of `POST /loads`. It is also the payload of the load's job, and so a stored format. The payload of any other
// job is an array, which is how a worker tells the two apart.
import { isJsonObject } from '../../json/exact-number.js';
import { readArray } from '../../json/reader.js';
import { withoutBom } from '../../json/utf8.js';
import { EtlProblem } from '../../problems/problem.js';
import type { ClaimedJob } from '../../store/job-queue.js';

export const MAX_PARTS = 10_000;

/** The body has this limit in place of `maxPayloadBytes`, which may be too low for the 670 kB of 10,000 ids. */
export const MAX_PLAN_BYTES = 1_048_576;

export interface LoadPlan {
  readonly parts: readonly string[];
  readonly snapshot?: { readonly maxMissing?: number };
}

export const isLoad = ({ payload }: ClaimedJob): boolean => payload.startsWith('{');

export const isPartId = (id: string): boolean => /^[0-9a-f]{64}$/.test(id);

export function readPlan(body: Uint8Array): LoadPlan {
  let values: unknown[];
  try {
    // The reader takes only arrays. Unlike `JSON.parse`, it refuses a member that comes twice.
    values = readArray(Buffer.concat([Buffer.from('['), withoutBom(body), Buffer.from(']')])).text.toValues();
  } catch (cause) {
    throw new EtlProblem('etl_invalid_load', { cause });
  }
  const [plan] = values;
  if (values.length !== 1 || !isPlan(plan)) throw new EtlProblem('etl_invalid_load');
  return plan;
}

function isPlan(value: unknown): value is LoadPlan {
  if (!hasOnly(value, 'parts', 'snapshot')) return false;
  const { parts, snapshot = {} } = value;
  if (!Array.isArray(parts) || parts.length > MAX_PARTS || !parts.every((id) => typeof id === 'string')) return false;
  if (!hasOnly(snapshot, 'maxMissing')) return false;
  const { maxMissing = 0 } = snapshot;
  return Number.isSafeInteger(maxMissing) && (maxMissing as number) >= 0;
}

function hasOnly(value: unknown, ...names: string[]): value is Record<string, unknown> {
  return isJsonObject(value) && Object.keys(value).every((name) => names.includes(name));
}
