import { Deadline } from '../internal/deadline.js';
import type { RecordRules } from '../records/batch.js';
import { compileSchema } from '../records/schema.js';
import { type RequestEvent, requestEvents } from './events.js';
import { Admission } from './limits/admission.js';
import type { Identity } from './principal.js';
import { RunningKeys } from './running-keys.js';
import type { Settings } from './settings.js';
import type { Access } from './store-access.js';

/** What the requests of one API share. */
export interface Engine {
  readonly settings: Settings;
  readonly recordRules: RecordRules;
  readonly admission: Admission;
  readonly runningKeys: RunningKeys;
}

export function createEngine(settings: Settings): Engine {
  // A parsed batch takes several times its size, so far fewer bytes may be worked on than may be held.
  const maxBytes = Math.max(12 * 1_048_576, 4 * settings.maxPayloadBytes);
  const admission = new Admission(settings.maxConcurrentRequests, maxBytes);
  const recordRules = { ...settings, ...compileSchema(settings.schema) };
  return { settings, recordRules, admission, runningKeys: new RunningKeys() };
}

/** One request, over HTTP or from code, from its arrival to its event. */
export interface Call {
  readonly engine: Engine;
  readonly correlationId: string;
  readonly deadline: Deadline;
  readonly startedAt: number;
  recordCount: number;
}

export function startCall(engine: Engine, correlationId: string): Call {
  const deadline = Deadline.after(engine.settings.timeoutMs);
  return { engine, correlationId, deadline, startedAt: performance.now(), recordCount: 0 };
}

export function endCall(
  { engine, correlationId, deadline, startedAt, recordCount }: Call,
  {
    route,
    status,
    errorCode,
    replayed,
  }: Pick<RequestEvent, 'route' | 'status'> & { errorCode?: string; replayed?: boolean },
): void {
  deadline.dispose();
  if (!requestEvents.hasSubscribers) return;
  const outcome = status >= 500 ? 'failed' : status >= 400 ? 'refused' : replayed ? 'replayed' : 'succeeded';
  const facts = { route, status, errorCode, durationMs: performance.now() - startedAt, recordCount, correlationId };
  requestEvents.publish({ api: engine.settings.name, outcome, ...facts } satisfies RequestEvent);
}

export function accessOf({ engine: { settings }, deadline }: Call, principal: string | undefined): Access {
  return { store: settings.store, retry: settings.retry, principal, deadline };
}

/** Throws if a batch should be refused before it is read. */
export function checkLoad(
  { admission, runningKeys }: Engine,
  { principal }: Identity,
  keyHash: string | undefined,
): void {
  if (!runningKeys.get(keyHash)) admission.checkLoad(principal);
}
