export { type JobStatus, type JobView, jobStatuses } from '../store/job-status.js';
export { createEtlClient, type EtlClient, type Records } from './client.js';
export { type ClientErrorCode, EtlClientError, type LocalErrorCode } from './error.js';
export { describeFault } from './faults.js';
export { EtlLoadError } from './load/error.js';
export type { LoadResult } from './load/load.js';
export type { LoadProgress } from './load/progress.js';
export type {
  BatchOptions,
  CallOptions,
  DryLoadOptions,
  EtlClientOptions,
  KeyedOptions,
  ListOptions,
  LoadOptions,
  RetryEvent,
  SnapshotOptions,
  WaitOptions,
} from './options.js';
export type { JobWithReceipt, ProcessResult, Rejection, SubmittedJob } from './responses.js';
