import { channel } from 'node:diagnostics_channel';

export const CORRELATION_ID = /^[A-Za-z0-9._:-]{8,128}$/;

export type RouteName = 'process' | 'submitJob' | 'getJob' | 'listJobs' | 'cancelJob' | 'describeProblem';

/** Published on `etl-contract:request` for each answered request. */
export interface RequestEvent {
  readonly api: string;
  readonly route: RouteName;
  /** `refused` is a 4xx and `failed` a 5xx. */
  readonly outcome: 'succeeded' | 'replayed' | 'refused' | 'failed';
  readonly status: number;
  readonly errorCode: string | undefined;
  readonly durationMs: number;
  /** 0 where no batch was read. */
  readonly recordCount: number;
  readonly correlationId: string;
}

/** Published on `etl-contract:job` at the end of each attempt, and when a job is taken from a dead worker. */
export interface JobEvent {
  readonly api: string;
  readonly jobId: string;
  /** `lost`: the job was cancelled or taken over while it ran, and this attempt committed nothing. */
  readonly outcome: 'succeeded' | 'failed' | 'retrying' | 'handed_back' | 'lost' | 'crashed';
  readonly errorCode: string | undefined;
  readonly attemptCount: number;
  readonly durationMs: number;
  readonly recordCount: number;
  /** That of the request that submitted the job. */
  readonly correlationId: string;
}

export const requestEvents = channel('etl-contract:request');
export const jobEvents = channel('etl-contract:job');

/** Carries an API's name to the workers in this process, so that they need not wait for their next poll. */
export const wakeUps = channel('etl-contract:wake');
