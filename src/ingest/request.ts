import { hashKey } from '../idempotency/digest.js';
import type { ArrayText } from '../json/array-text.js';
import type { EtlProblem } from '../problems/problem.js';
import type { StoredKey } from '../store/key-store.js';
import { type Identity, requirePrincipal } from './principal.js';
import type { Settings } from './settings.js';
import type { Sender } from './target/delivery.js';

export type Endpoint = 'process' | 'jobs';

export interface Body {
  /** As sent, and within the byte limit. */
  readonly bytes: Uint8Array;
  /** Set where the bytes are not yet the JSON text. */
  readonly decode?: (() => Promise<Uint8Array>) | undefined;
  /** Refuses the body, unless it is the text of a committed key. */
  readonly fault?: EtlProblem | undefined;
}

export interface BatchRequest extends Sender {
  readonly endpoint: Endpoint;
  readonly keyHash: string | undefined;
  readonly body: Body;
}

/** What is committed under the request's key. */
export interface Committed {
  readonly stored: StoredKey;
  readonly isOtherText: boolean;
  /** The request's records. Only for the key's own text, which is known to be a valid batch. */
  readSent(): ArrayText;
}

export type Intake = Committed | 'in_progress';

/** Checks the principal and then the key, and gives the hash that names the key in the ledger. */
export function identifyKey<Given>(
  { name, allowAnonymous }: Settings,
  endpoint: Endpoint,
  identity: Identity,
  given: Given | undefined,
  readKey: (given: Given | undefined) => string,
): string | undefined {
  const isUnkeyed = given === undefined && endpoint === 'process';
  if (isUnkeyed && allowAnonymous) return undefined;
  const principal = requirePrincipal(identity);
  return isUnkeyed ? undefined : hashKey(name, principal, endpoint, readKey(given));
}
