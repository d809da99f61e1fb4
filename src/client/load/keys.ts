// The hash comes from a library, because browsers offer `crypto.subtle` only on https pages.
import { sha256 } from '@noble/hashes/sha2';
import { bytesToHex } from '@noble/hashes/utils';

export const digestOf = (text: string | Uint8Array): string => bytesToHex(sha256(text));

const keyOf = (...parts: readonly (string | number)[]): string => `load:${digestOf(JSON.stringify(parts))}`;

/** A rerun finds the batches of earlier runs and releases by these keys, so what goes into them must never change. */
export const batchKey = (label: string, firstIndex: number): string =>
  keyOf('batch', keyOf('label', label), firstIndex);

/** All requests of an atomic load have this key. It must never change either. */
export const atomicKey = (label: string): string => keyOf('atomic', keyOf('label', label));
