import { Deadline } from '../internal/deadline.js';
import type { RecordRules } from '../records/batch.js';
import { compileSchema } from '../records/schema.js';
import { type RequestEvent, type RouteName, requestEvents } from './events.js';
import { RequestLimiter } from './limits/requests.js';
import type { RunningKey } from './limits/running-key.js';
import type { Settings } from './settings.js';

/** What the requests of one API share. */
export interface Engine {
  readonly settings: Settings;
  readonly recordRules: RecordRules;
  readonly requests: RequestLimiter;
  /** The keys that this API is working on, by their hashes. */
  readonly runningKeys: Map<string | undefined, RunningKey>;
}

export function createEngine(settings: Settings): Engine {
  const recordRules = { ...settings, ...compileSchema(settings.schema), checkMade: settings.writer.checkMade };
  return { settings, recordRules, requests: new RequestLimiter(settings), runningKeys: new Map() };
}

/** One request, over HTTP or from code, from its arrival to its event. */
export class Call {
  readonly deadline: Deadline;
  /** This is set once the batch has been checked. */
  recordCount = 0;
  /** This is set once the host has named it, for `onError`. */
  principal: string | undefined;
  private readonly startedAt = performance.now();

  constructor(
    readonly engine: Engine,
    readonly route: RouteName,
    readonly correlationId: string,
  ) {
    this.deadline = Deadline.after(engine.settings.timeoutMs);
  }

  /** Stops the deadline's timer and publishes the event. */
  end(status: number, errorCode: string | undefined, isReplay: boolean): void {
    this.deadline.dispose();
    if (!requestEvents.hasSubscribers) return;
    const success = this.route === 'dryRun' ? 'rolled_back' : 'succeeded';
    requestEvents.publish({
      api: this.engine.settings.name,
      outcome: status >= 500 ? 'failed' : status >= 400 ? 'refused' : isReplay ? 'replayed' : success,
      route: this.route,
      status,
      errorCode,
      durationMs: performance.now() - this.startedAt,
      recordCount: this.recordCount,
      correlationId: this.correlationId,
    } satisfies RequestEvent);
  }
}
