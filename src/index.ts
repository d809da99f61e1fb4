export { createEtlApi, type EtlApi } from './api/create-api.js';
export type { JobEvent, RequestEvent } from './api/events.js';
export type { BodySink, EtlRequest, EtlResponse } from './api/http.js';
export type { EtlApiOptions, RetryOptions } from './api/options.js';
export type { Principal } from './api/principal.js';
export type { ErrorReport } from './api/report.js';
export type { Route, RouteDefinition, RouteName } from './api/routes.js';
export { type DrainResult, drainJobs, type RunJobResult, runJob } from './jobs/on-demand.js';
export type { DrainOptions, JobOptions, WorkerOptions } from './jobs/options.js';
export { startWorker, type Worker } from './jobs/worker.js';
export { ExactNumber, type JsonNumber, type JsonObject, type JsonValue } from './json/exact-number.js';
export { defineCatalog } from './problems/define-catalog.js';
export type { JobStatus, JobView } from './problems/job.js';
export { EtlProblem, type InputError } from './problems/problem.js';
export { mightyEtlTransform } from './records/mighty-etl.js';
export type { RecordOf, Transform, TransformContext } from './records/types.js';
export { Deadline } from './store/deadline.js';
export { CommitInDoubtError, TargetFailureError, TransientError } from './store/errors.js';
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
