import { Arena } from '../internal/arena.js';
import { BusyMap } from '../internal/busy-map.js';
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
  readonly runningKeys: BusyMap<string | undefined, RunningKey>;
}

export function createEngine(settings: Settings): Engine {
  const recordRules = { ...settings, ...compileSchema(settings.schema), checkMade: settings.writer.checkMade };
  return { settings, recordRules, requests: new RequestLimiter(settings), runningKeys: new BusyMap() };
}

/** One request, over HTTP or from code, from its arrival to its event. */
export class Call {
  readonly deadline: Deadline;
  /**
   * A request has an arena only if none of the host's code gets to see its buffers. That is so for a write by a target with a
   * shortcut, which is a built-in one without an `around`.
   */
  readonly arena: Arena | undefined;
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
    this.arena = route === 'process' && engine.settings.writer.shortcut ? new Arena() : undefined;
  }

  /** Stops the deadline's timer and publishes the event. The batch's bytes must not be read afterwards. */
  end(status: number, errorCode: string | undefined, isReplay: boolean): void {
    this.deadline.dispose();
    // After a failure, a statement that was given up may still be on its way to the database.
    if (status === 200) this.arena?.recycle();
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
