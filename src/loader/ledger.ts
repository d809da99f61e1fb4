import { hash } from 'node:crypto';
import { type EtlClient, EtlClientError } from '../client/index.js';

/** `other` means that the key had stored another text. */
export type Outcome = 'stored' | 'replayed' | 'other';

/** Loads of earlier releases are found by these keys, so what goes into them must never change. */
export const keyOf = (...parts: readonly (string | number)[]): string =>
  `load:${hash('sha256', JSON.stringify(parts))}`;

export const batchKey = (loadKey: string, firstIndex: number): string => keyOf('batch', loadKey, firstIndex);

/** The server's keys, which are all the memory that a load has. */
export class Ledger {
  constructor(private readonly client: EtlClient) {}

  async put(key: string, text: string): Promise<Outcome> {
    try {
      return (await this.client.process(text, { key })).replayed ? 'replayed' : 'stored';
    } catch (error) {
      if (error instanceof EtlClientError && error.errorCode === 'etl_idempotency_key_reused') return 'other';
      throw error;
    }
  }

  /** Asks with a broken body, which stores nothing, and which the contract ranks below a committed key. */
  async has(key: string): Promise<boolean> {
    try {
      return (await this.put(key, '[')) === 'other';
    } catch (error) {
      if (error instanceof EtlClientError && error.errorCode === 'etl_invalid_json') return false;
      throw error;
    }
  }
}
