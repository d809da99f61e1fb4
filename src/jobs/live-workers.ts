import { jobStoreOf, type Settings } from '../ingest/settings.js';
import { processWide } from '../internal/process-wide.js';

/** The workers that run in this process, from the ESM and the CommonJS build alike. */
const workers = processWide('live-workers', () => new Set<{ readonly settings: Settings }>());

/** Refuses a worker that would take another API's jobs. Returns the function to call when the worker stops. */
export function registerWorker(settings: Settings): () => void {
  for (const other of workers) {
    if (other.settings === settings || !shareJobs(other.settings, settings)) continue;
    throw new TypeError(
      `startWorker: a worker is running for another API that is also named "${settings.name}", on the same store. ` +
        "Jobs are kept by name, so each would run the other's jobs with its own target. Give each API its own name.",
    );
  }
  const worker = { settings };
  workers.add(worker);
  return () => workers.delete(worker);
}

function shareJobs(one: Settings, other: Settings): boolean {
  const placeOf = (settings: Settings): unknown[] => {
    const jobs = jobStoreOf(settings, 'startWorker');
    return [settings.name, settings.store.pool ?? jobs, jobs.schema];
  };
  const otherPlace = placeOf(other);
  return placeOf(one).every((part, at) => part === otherPlace[at]);
}
