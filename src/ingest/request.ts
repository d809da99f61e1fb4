// What goes into the way of a batch (batch.ts), and what the ledger answers there.
import type { ArrayText } from '../json/array-text.js';
import type { EtlProblem } from '../problems/problem.js';
import type { StoredKey } from '../store/key-store.js';
import type { StoredIds } from './stored/stored-ids.js';
import type { BatchOrigin } from './target/delivery.js';

/** `process` writes a batch now, `jobs` stores it as a job, and `loads` as a part of one. Each has its own keys. */
export type Endpoint = 'process' | 'jobs' | 'loads';

export interface Body {
  /** The bytes as they were sent. They are within the byte limit. */
  readonly bytes: Uint8Array;
  /** Gives the JSON text of a compressed body. */
  readonly decode?: (() => Promise<Uint8Array>) | undefined;
  /** A reason to refuse the body that is known before it is parsed. A committed key still outranks it. */
  readonly fault?: EtlProblem | undefined;
}

export interface BatchRequest extends BatchOrigin {
  readonly endpoint: Endpoint;
  readonly keyHash: string | undefined;
  readonly body: Body;
}

/** What is committed under the request's key, by this request or by an earlier one. */
export interface Committed {
  readonly stored: StoredKey;
  /** Whether the key was committed with another text than this request's. */
  readonly isOtherText: boolean;
  /** The request's JSON text. */
  readonly bytes: Uint8Array;
  /** The records of that text, unless the key was found before they were read. */
  readonly sent: ArrayText | undefined;
  /** What `stored.response` says, where that is known without parsing it. */
  readonly ids: StoredIds | undefined;
}

export type Intake = Committed | 'in_progress';
