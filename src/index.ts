export { createEtlApi, type EtlApi } from './http/create-api.js';
export type { BodySink, EtlRequest, EtlResponse } from './http/messages.js';
export type { Route, RouteDefinition } from './http/routes.js';
export type { SubmittedJob } from './ingest/batch.js';
export type { JobEvent, RequestEvent, RouteName } from './ingest/events.js';
export type { BatchCalls, BatchInput, BatchOptions, ProcessedBatch } from './ingest/from-code.js';
export type { Principal } from './ingest/principal.js';
export type { ErrorReport } from './ingest/report.js';
export type { RetryOptions } from './ingest/retry.js';
export { type PruneOnceOptions, pruneOnce, type RunOnceOptions, runOnce } from './ingest/run-once.js';
export type { EtlApiOptions, Settings } from './ingest/settings.js';
export { Deadline } from './internal/deadline.js';
export { TransientError } from './internal/transient-error.js';
export type { JobFilter, JobLookup, JobPage } from './jobs/admin/job-lookup.js';
export type { JobDetails, JobFailure } from './jobs/admin/job-view.js';
export type { Maintenance, PruneOptions, RequeueOptions } from './jobs/admin/maintenance.js';
export { type DrainResult, drainJobs } from './jobs/drain.js';
export type { DrainOptions, JobOptions, WorkerOptions } from './jobs/options.js';
export { type RunJobResult, runJob } from './jobs/run-job.js';
export { startWorker, type Worker } from './jobs/worker.js';
export { ExactNumber, type JsonNumber, type JsonObject, type JsonValue } from './json/exact-number.js';
export type { ProblemDefinition } from './problems/catalog.js';
export { defineCatalog, type OwnCatalog } from './problems/define-catalog.js';
export { EtlProblem, type InputError } from './problems/problem.js';
export { mightyEtlTransform } from './records/mighty-etl.js';
export type {
  AnyContext,
  AsDelivered,
  OnInvalid,
  RecordId,
  RecordOf,
  Rejection,
  Transform,
  TransformContext,
} from './records/types.js';
export { CommitInDoubtError, TargetFailureError } from './store/errors.js';
export type {
  Claim,
  ClaimedJob,
  ClaimRequest,
  Completion,
  JobSummary,
  PollRequest,
  QueueState,
  Verdict,
} from './store/job-queue.js';
export type { JobStatus, JobView } from './store/job-status.js';
export type {
  Job,
  JobQuery,
  JobRef,
  JobScope,
  JobStore,
  NewJob,
  QueueStats,
  RequeueOutcome,
  RequeueRequest,
} from './store/job-store.js';
export type { KeyOutcome, KeyStore, NewKey, StoredKey, Sweep, Swept, Work } from './store/key-store.js';
export type { LoadContents, LoadLimits, LoadStore, NewPart, Part, ReadPart } from './store/load-store.js';
export { type MemoryStore, type MemoryTx, memoryStore } from './store/memory.js';
export { receipt } from './store/receipt.js';
export type { Store } from './store/store.js';
export type { Around, SnapshotContext, Target, TargetContext } from './store/target.js';
