import { randomUUID } from 'node:crypto';
import type { Answer } from './answer.js';
import { submit } from './job-checks.js';
import { commit } from './key-checks.js';
import { POST_ROUTES } from './probe.js';
import { type RunnableCheck, recommended, required } from './runnable-check.js';

const anonymous = { as: 'nobody', what: 'without credentials' } as const;

/** What is left of a problem without the members that differ from one request to the next. */
const likenessOf = ({ json }: Answer): string =>
  JSON.stringify([json.type, json.title, json.detail, Object.keys(json)]);

export const principalChecks: readonly RunnableCheck[] = [
  // Only the status, since mightyETL leaves this answer to a security filter in front.
  required('auth.required', 'without credentials, keyed requests and job statuses get 401', async (probe) => {
    for (const route of POST_ROUTES) (await probe.post(route, anonymous)).expectStatus(401);
    (await probe.get((await submit(probe)).path, anonymous)).expectStatus(401);
  }),

  recommended('auth.problem', 'the 401 is the problem of the catalog, with WWW-Authenticate', async (probe) => {
    const answer = (await probe.post('/process', anonymous)).expectProblem('etl_idempotency_principal_required');
    answer.expect(answer.header('www-authenticate'), 'WWW-Authenticate', undefined);
  }),

  recommended('auth.unkeyed', 'without credentials, a request without a key gets 401 too', async (probe) => {
    (await probe.post('/process', { as: 'nobody', key: undefined, what: 'without credentials or key' })).expectStatus(
      401,
    );
  }),

  required('owner.keys', "one principal's key is new to another", async (probe) => {
    probe.needsOtherPrincipal();
    for (const route of POST_ROUTES) {
      const key = await commit(probe, route);
      (await probe.post(route, { key, as: 'other', what: "with another principal's key" })).expectKeyed(false);
      (await probe.post(route, { key, what: 'sent again by the first principal' })).expectKeyed(true);
    }
  }),

  required('owner.jobs', "another's job gets the same 404 as an unknown one", async (probe) => {
    probe.needsOtherPrincipal();
    const { path } = await submit(probe);
    // Without this, a server that finds no job at all would pass.
    (await probe.get(path, { what: 'by its owner' })).expectStatus(200);
    const unknown = await probe.get(`/jobs/${randomUUID()}`, { as: 'other', what: 'with an unknown id' });
    const asks = { "for another's job": {}, "for another's job, with If-None-Match": { 'if-none-match': '*' } };
    for (const [what, headers] of Object.entries(asks)) {
      const answer = (await probe.get(path, { as: 'other', headers, what })).expectProblem('etl_job_not_found');
      if (likenessOf(answer) !== likenessOf(unknown))
        throw answer.breach('the 404 differs from that for an unknown id');
    }
  }),
];
