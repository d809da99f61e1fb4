import type { Call } from '../ingest/call.js';
import { type Identity, toIdentity } from '../ingest/principal.js';
import { isThenable } from '../internal/thenable.js';
import type { EtlRequest } from './messages.js';

/** What a route is given for one HTTP request. */
export interface Exchange {
  readonly call: Call;
  readonly request: EtlRequest;
  /** The variable segment of the path, such as a job's id. */
  readonly parameter: string;
}

/** Asks the host for the request's principal. */
export function identify({ request, call }: Exchange): Identity | Promise<Identity> {
  const answer = request.principal();
  return isThenable(answer) ? call.deadline.race(answer).then((given) => accept(call, given)) : accept(call, answer);
}

function accept(call: Call, answer: unknown): Identity {
  const identity = toIdentity(answer);
  call.principal = identity.principal;
  return identity;
}
