import { hash } from 'node:crypto';
import { quoteString } from '../json/quote.js';
import { withoutBom } from '../json/utf8.js';

// Stored keys and jobs are found by these hashes, so what goes into them must never change.

/** Returns the SHA-256, in hex, of UTF-8 text without its byte order mark. Spacing and the order of members count. */
export function digestPayload(payload: Uint8Array | string): string {
  return hash('sha256', typeof payload === 'string' ? payload.replace(/^\uFEFF/, '') : withoutBom(payload));
}

/**
 * Hashes a key with its API, principal and endpoint. The JSON array keeps the parts from running together. Every request needs
 * this hash, so the array is written by hand, which is quicker and gives the same text as `JSON.stringify`.
 */
export function hashKey(api: string, principal: string, endpoint: 'process' | 'jobs' | 'loads', key: string): string {
  return hash('sha256', `["key",${quoteString(api)},${quoteString(principal)},"${endpoint}",${quoteString(key)}]`);
}

/** A job keeps this hash, which shows whose job it is even after its principal has been erased. */
export function hashPrincipal(api: string, principal: string): string {
  return hash('sha256', JSON.stringify(['owner', api, principal]));
}

/** Hashes a key of `runOnce`. The word `once` keeps it apart from every key of an API. */
export function hashOnceKey(scope: string, principal: string | undefined, key: string): string {
  return hash('sha256', JSON.stringify(['once', scope, principal ?? null, key]));
}
