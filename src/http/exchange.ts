import type { Admission } from '../ingest/admission.js';
import { type Identity, toIdentity } from '../ingest/principal.js';
import type { Settings } from '../ingest/settings.js';
import type { Deadline } from '../internal/deadline.js';
import { EtlProblem } from '../problems/problem.js';
import type { EtlRequest } from './messages.js';
import type { Uploads } from './uploads.js';

/** What the requests of one API share. */
export interface Server {
  readonly settings: Settings;
  readonly admission: Admission;
  readonly uploads: Uploads;
}

/** One request on its way through the core. */
export interface Exchange {
  readonly server: Server;
  readonly request: EtlRequest;
  /** The variable segment of the path. */
  readonly parameter: string;
  readonly correlationId: string;
  readonly deadline: Deadline;
  recordCount: number;
}

export async function identify({ request, deadline }: Exchange): Promise<Identity> {
  const answer = request.principal();
  return toIdentity(typeof answer === 'object' ? await deadline.race(answer) : answer);
}

export function requirePrincipal({ principal }: Identity): string {
  if (principal === undefined) throw new EtlProblem('etl_idempotency_principal_required');
  return principal;
}
