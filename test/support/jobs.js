import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { onTestFinished } from 'vitest';
import { useStores } from './any-store.js';
import { serve } from './serve.js';

/** A worker with these options polls once, and after that works only when it is woken. */
export const NO_POLLING = { pollIntervalMs: 3_600_000 };

/** For the enclosing suite: gives a function that serves an API whose target writes each id and then calls `after`. */
export function useJobServers(kind) {
  const newStore = useStores(kind);
  return async (after = () => {}, options = {}) => {
    const { store, write, stored } = await newStore();
    async function target(records, context) {
      await write(
        context.tx,
        records.map((record) => record.id),
      );
      return after(records, context);
    }
    return { ...(await serve({ store, target, jobCancellation: true, ...options })), stored };
  };
}

/** The events of one API on a channel, until the running test ends. */
export function collect(channel, api) {
  const events = [];
  const listener = (event) => event.api === api.settings.name && events.push(event);
  subscribe(channel, listener);
  onTestFinished(() => unsubscribe(channel, listener));
  return events;
}

/** Submits a job of one record for each id, one after another, and gives the jobs' ids. */
export async function submitEach({ submit }, ids, more) {
  const jobIds = [];
  for (const id of ids) jobIds.push(await submit([{ id }], more));
  return jobIds;
}
