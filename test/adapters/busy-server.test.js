// A busy server may put off the start of a batch, but must get its body just as an idle one does.
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { createEtlApi, memoryStore } from 'etl-contract';
import { nodeHandler } from 'etl-contract/node';
import { expect, onTestFinished, test } from 'vitest';
import { listen } from '../support/hosts.js';
import { gate } from '../support/serve.js';

const BODY = '[{"id":"a"}]';
const REQUEST = `POST /api/etl/process HTTP/1.1\r\nHost: a\r\nContent-Length: ${BODY.length}\r\n\r\n${BODY}`;

test.each([
  ['the host listens to it too', (request) => request.on('data', () => {}), 'write'],
  ['the client hangs up as soon as it has sent it', () => {}, 'end'],
])('beside a running batch, a body is stored if %s', async (_, before, method) => {
  const [store, mayEnd] = [memoryStore(), gate()];
  const target = (records, { tx }) => (records.length > 0 ? tx.insert(records) : mayEnd.opened);
  const api = createEtlApi({ name: 'busy', store, target });
  const running = api.process([], { principal: 'slow' });
  onTestFinished(() => {
    mayEnd.open();
    return running;
  });

  const handler = nodeHandler(api, { principal: () => 'tenant' });
  const server = createServer((request, response) => {
    before(request);
    handler(request, response);
  });
  const { origin, close } = await listen(server);
  onTestFinished(close);
  const socket = connect(new URL(origin).port, '127.0.0.1');
  onTestFinished(() => socket.destroy());
  socket[method](REQUEST);
  await expect.poll(() => store.rows).toEqual([{ id: 'a' }]);
});
