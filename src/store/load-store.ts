// A load is a job whose records come in parts. The parts wait in the store under the hash of the load's key, first for
// the job to be submitted and then for it to run. The job's own payload is only the list of their ids.
import type { Deadline } from '../internal/deadline.js';
import type { NewJob } from './job-queue.js';
import type { KeyOutcome, Sweep, Swept } from './key-store.js';

export interface Part {
  /** These are the records, as a JSON array. */
  readonly payload: string;
  readonly recordCount: number;
  /** This is a text to keep with the records. */
  readonly notes: string | undefined;
}

export interface NewPart extends Omit<Part, 'payload'> {
  readonly api: string;
  /** This is the same hash as the `owner` of a job. */
  readonly owner: string;
  /** The load's job will be submitted under the key with this hash. */
  readonly keyHash: string;
  /** This is a SHA-256 in hex. */
  readonly id: string;
  /** These are the records, as a JSON array in UTF-8. */
  readonly payload: Uint8Array;
}

export interface LoadLimits {
  /** The payloads of one principal's unfinished loads may have this many bytes. A load ends when its job does, even as FAILED. */
  readonly maxBytes: number;
  /** A load that has no job expires this long after its last part. Treat it as gone, even before it is removed. */
  readonly maxIdleMs: number;
}

/** This is what a client submits. A part may be listed several times. */
export interface LoadContents {
  readonly partIds: readonly string[];
  readonly isSnapshot: boolean;
}

/**
 * Reads the part at a position of the list, any number of times. It gives `undefined` once the job is no longer this
 * attempt's to complete. `deadline` has just been renewed, and the worker's claim must now hold for as long.
 */
export type ReadPart = (position: number, deadline: Deadline) => Promise<Part | undefined>;

/** Keeps the parts of loads, and erases them together with their job's payload. It follows the rules of its `JobStore`. */
export interface LoadStore<Tx = unknown> {
  /**
   * Stores a part, unless the load has it already or the key has its job. Past `maxBytes` it throws the `EtlProblem`
   * `etl_load_too_large` and changes nothing. That limit must hold for calls that run at the same time.
   */
  addPart(part: NewPart, limits: LoadLimits, deadline: Deadline): Promise<void>;
  /**
   * Does what `submitJob` does, and gives the job the listed parts and the sum of their `recordCount`. It removes the
   * key's other parts. If a listed one is not there, it throws the `EtlProblem` `etl_load_part_not_found`.
   */
  submitLoad(job: NewJob<Tx>, contents: LoadContents, limits: LoadLimits, deadline: Deadline): Promise<KeyOutcome>;
  /**
   * The work of a load's job calls this first, with its `tx`. For a snapshot, wait until no other snapshot of the principal
   * is open. Then give `superseded` if one that was submitted later has SUCCEEDED, even if it has since been pruned.
   */
  openLoad(tx: Tx, jobId: string, partIds: readonly string[], deadline: Deadline): Promise<ReadPart | 'superseded'>;
  /** Removes the loads that have no job, and whose last part came at least `olderThanMs` ago. */
  expireLoads(sweep: Sweep, deadline: Deadline): Promise<Swept>;
}
