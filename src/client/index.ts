export { type JobStatus, type JobView, jobStatuses } from '../store/job-status.js';
export { createEtlClient, type EtlClient, type ProcessResult, type Records } from './client.js';
export { type ClientErrorCode, EtlClientError, type LocalErrorCode } from './error.js';
export type { CallOptions, EtlClientOptions, KeyedOptions, ListOptions, RetryEvent, WaitOptions } from './options.js';
export type { SubmittedJob } from './responses.js';
