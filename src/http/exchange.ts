import type { Call } from '../ingest/call.js';
import { type Identity, toIdentity } from '../ingest/principal.js';
import type { EtlRequest } from './messages.js';

/** What a route is given for one HTTP request. */
export interface Exchange {
  readonly call: Call;
  readonly request: EtlRequest;
  /** The variable segment of the path, such as a job's id. */
  readonly parameter: string;
}

/** Asks the host for the request's principal. */
export async function identify({ request, call }: Exchange): Promise<Identity> {
  const answer = request.principal();
  const identity = toIdentity(typeof answer === 'object' ? await call.deadline.race(answer) : answer);
  call.principal = identity.principal;
  return identity;
}
