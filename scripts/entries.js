/** The source file behind each subpath of the package. */
export const entries = {
  index: 'src/index.ts',
  problems: 'src/problems/index.ts',
  json: 'src/json/index.ts',
  idempotency: 'src/idempotency/index.ts',
  postgres: 'src/postgres/index.ts',
  node: 'src/adapters/node.ts',
  express: 'src/adapters/express.ts',
  fastify: 'src/adapters/fastify.ts',
  fetch: 'src/adapters/fetch.ts',
  client: 'src/client/index.ts',
  contract: 'src/contract/index.ts',
  testing: 'src/testing/index.ts',
};
