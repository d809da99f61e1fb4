import { channel } from 'node:diagnostics_channel';

export const CORRELATION_ID = /^[A-Za-z0-9._:-]{8,128}$/;

export type RouteName =
  | 'process'
  | 'dryRun'
  | 'submitJob'
  | 'addPart'
  | 'submitLoad'
  | 'getJob'
  | 'listJobs'
  | 'cancelJob'
  | 'describeProblem';

/** This is published on the diagnostics channel `etl-contract:request` for each request that is answered. */
export interface RequestEvent {
  readonly api: string;
  readonly route: RouteName;
  /** `refused` stands for a 4xx, `failed` for a 5xx, and `rolled_back` for a dry run that was answered with 200. */
  readonly outcome: 'succeeded' | 'rolled_back' | 'replayed' | 'refused' | 'failed';
  readonly status: number;
  readonly errorCode: string | undefined;
  readonly durationMs: number;
  /** This is 0 if the request had no batch, or was answered before its batch had passed the checks. */
  readonly recordCount: number;
  readonly correlationId: string;
}

/**
 * This is published on the diagnostics channel `etl-contract:job` after each attempt at a job, and when a job is taken
 * from a dead worker.
 */
export interface JobEvent {
  readonly api: string;
  readonly jobId: string;
  /** `lost` means that the job was cancelled or taken over while it ran, and this attempt committed nothing. */
  readonly outcome: 'succeeded' | 'failed' | 'retrying' | 'handed_back' | 'lost' | 'crashed';
  readonly errorCode: string | undefined;
  readonly attemptCount: number;
  readonly durationMs: number;
  readonly recordCount: number;
  /** This is the correlation id of the request that submitted the job. */
  readonly correlationId: string;
}

export const requestEvents = channel('etl-contract:request');
export const jobEvents = channel('etl-contract:job');

/** Carries an API's name to the workers in this process, so that they need not wait for their next poll. */
export const wakeUps = channel('etl-contract:wake');
