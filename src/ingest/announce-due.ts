import { wakeUps } from './events.js';
import { callSafely, report, toProblem } from './report.js';
import type { Settings } from './settings.js';

/** Tells this process's workers, and the host's `onJobDue`, that a job is ready to run. */
export function announceDue(settings: Settings, jobId: string, correlationId: string): void {
  wakeUps.publish(settings.name);
  callSafely(
    () => settings.onJobDue?.(jobId),
    (error) => report(settings, toProblem(error), { correlationId, jobId }),
  );
}
