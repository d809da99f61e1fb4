import type { Result } from '../ingest/stored/result.js';
import type { OnInvalid } from '../records/types.js';
import type { Exchange } from './exchange.js';
import type { EtlResponse } from './messages.js';

/**
 * Reads `?receipt=true` and `?onInvalid=skip`. A client that sends neither gets only what the mightyETL API answers.
 * A dry run is always answered as if it had asked to skip.
 */
export function receiptQuery({ call, request: { query } }: Exchange): { wantsReceipt: boolean; onInvalid: OnInvalid } {
  const parameters = query ? new URLSearchParams(query) : undefined;
  const onInvalid = call.route === 'dryRun' || parameters?.get('onInvalid') === 'skip' ? 'skip' : 'refuse';
  return { wantsReceipt: onInvalid === 'skip' || parameters?.get('receipt') === 'true', onInvalid };
}

/** Adds `rejected` and `result` to a JSON response. The receipt goes in as the text that was stored. */
export function withResult(response: EtlResponse, { receipt, rejected }: Result, isExtended: boolean): EtlResponse {
  const shown = JSON.stringify(isExtended ? rejected : rejected.map(({ index }) => ({ index })));
  return {
    ...response,
    body: `${response.body.slice(0, -1)},"rejected":${shown}${receipt ? `,"result":${receipt}` : ''}}`,
  };
}
