import type { Call } from '../ingest/call.js';
import { type Identity, toIdentity } from '../ingest/principal.js';
import type { EtlRequest } from './messages.js';
import type { Uploads } from './uploads.js';

/** One HTTP request on its way through a route. */
export interface Exchange {
  readonly call: Call;
  readonly request: EtlRequest;
  /** The variable segment of the path. */
  readonly parameter: string;
  readonly uploads: Uploads;
}

export async function identify({ request, call }: Exchange): Promise<Identity> {
  const answer = request.principal();
  return toIdentity(typeof answer === 'object' ? await call.deadline.race(answer) : answer);
}
