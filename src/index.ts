export { createEtlApi, type EtlApi } from './http/create-api.js';
export type { BodySink, EtlRequest, EtlResponse } from './http/messages.js';
export type { Route, RouteDefinition, RouteName } from './http/routes.js';
export type { JobEvent, RequestEvent } from './ingest/events.js';
export type { Principal } from './ingest/principal.js';
export type { ErrorReport } from './ingest/report.js';
export type { EtlApiOptions, RetryOptions } from './ingest/settings.js';
export { Deadline } from './internal/deadline.js';
export { TransientError } from './internal/transient-error.js';
export { type DrainResult, drainJobs, type RunJobResult, runJob } from './jobs/on-demand.js';
export type { DrainOptions, JobOptions, WorkerOptions } from './jobs/options.js';
export { startWorker, type Worker } from './jobs/worker.js';
export { ExactNumber, type JsonNumber, type JsonObject, type JsonValue } from './json/exact-number.js';
export { defineCatalog } from './problems/define-catalog.js';
export { EtlProblem, type InputError } from './problems/problem.js';
export { mightyEtlTransform } from './records/mighty-etl.js';
export type { RecordOf, Transform, TransformContext } from './records/types.js';
export { CommitInDoubtError, TargetFailureError } from './store/errors.js';
export type { JobStatus, JobView } from './store/job-status.js';
export { type MemoryStore, type MemoryTx, memoryStore } from './store/memory.js';
export type {
  Claim,
  ClaimedJob,
  ClaimRequest,
  Job,
  JobQuery,
  JobRef,
  NewJob,
  NewKey,
  QueueState,
  QueueStats,
  Store,
  StoredKey,
  Sweep,
  Verdict,
  Work,
  Write,
  WriteOutcome,
} from './store/store.js';
export type { Target, TargetContext } from './store/target.js';
