import { randomUUID } from 'node:crypto';
import type { Answer } from '../answer.js';
import { POST_ROUTES } from '../audited-server.js';
import { type RunnableCheck, recommended, required } from './define.js';
import { submit } from './jobs.js';
import { commit } from './keys.js';

const anonymous = { as: 'nobody', what: 'without credentials' } as const;

/** Returns the parts of a problem that do not differ from one request to the next. */
const fixedPartsOf = ({ json }: Answer): string =>
  JSON.stringify([json.type, json.title, json.detail, Object.keys(json)]);

export const principalChecks: readonly RunnableCheck[] = [
  // This checks only the status, since mightyETL leaves this answer to a security filter in front.
  required('auth.required', 'without credentials, keyed requests and job statuses get 401', async (server) => {
    for (const route of POST_ROUTES) (await server.post(route, anonymous)).expectStatus(401);
    (await server.get((await submit(server)).path, anonymous)).expectStatus(401);
  }),

  recommended('auth.problem', 'the 401 is the problem of the catalog, with WWW-Authenticate', async (server) => {
    const answer = (await server.post('/process', anonymous)).expectProblem('etl_idempotency_principal_required');
    answer.expect(answer.header('www-authenticate'), 'WWW-Authenticate', undefined);
  }),

  recommended('auth.unkeyed', 'without credentials, a request without a key gets 401 too', async (server) => {
    (await server.post('/process', { as: 'nobody', key: undefined, what: 'without credentials or key' })).expectStatus(
      401,
    );
  }),

  required('owner.keys', "one principal's key is new to another", async (server) => {
    server.needsOtherPrincipal();
    for (const route of POST_ROUTES) {
      const key = await commit(server, route);
      (await server.post(route, { key, as: 'second', what: "with another principal's key" })).expectKeyed(false);
      (await server.post(route, { key, what: 'sent again by the first principal' })).expectKeyed(true);
    }
  }),

  required('owner.jobs', "another's job gets the same 404 as an unknown one", async (server) => {
    server.needsOtherPrincipal();
    const { path } = await submit(server);
    // Without this, a server that finds no job at all would pass.
    (await server.get(path, { what: 'by its owner' })).expectStatus(200);
    const unknown = await server.get(`/jobs/${randomUUID()}`, { as: 'second', what: 'with an unknown id' });
    const requests = { "for another's job": {}, "for another's job, with If-None-Match": { 'if-none-match': '*' } };
    for (const [what, headers] of Object.entries(requests)) {
      const answer = (await server.get(path, { as: 'second', headers, what })).expectProblem('etl_job_not_found');
      if (fixedPartsOf(answer) !== fixedPartsOf(unknown))
        throw answer.failure('the 404 differs from that for an unknown id');
    }
  }),
];
