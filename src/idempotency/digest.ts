import { hash } from 'node:crypto';
import { withoutBom } from '../json/utf8.js';

// Stored keys and jobs are found by these hashes, so what goes into them must never change.

/** SHA-256, in hex, of the UTF-8 text without a byte order mark. Other spacing or member order is other text. */
export function digestPayload(payload: Uint8Array | string): string {
  return hash('sha256', typeof payload === 'string' ? payload.replace(/^\uFEFF/, '') : withoutBom(payload));
}

/** Names a key within its API, principal and endpoint. The JSON array keeps the parts from running together. */
export function hashKey(api: string, principal: string, endpoint: 'process' | 'jobs', key: string): string {
  return hash('sha256', JSON.stringify(['key', api, principal, endpoint, key]));
}

/** Names the owner of a job, also after the job's principal has been erased. */
export function hashOwner(api: string, principal: string): string {
  return hash('sha256', JSON.stringify(['owner', api, principal]));
}

/** Names a key of `runOnce`. Its first word keeps it from every key of an API. */
export function hashOnceKey(scope: string, principal: string | undefined, key: string): string {
  return hash('sha256', JSON.stringify(['once', scope, principal ?? null, key]));
}
