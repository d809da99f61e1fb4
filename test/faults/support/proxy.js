import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';

/**
 * A TCP proxy to a database on loopback that sees PostgreSQL's messages one by one. `proxy.inspect` gets each one
 * after the handshake as `{ from, type, bytes }`, and may answer with a fault: `cut before`, `cut after`, or `stall`,
 * which passes on half of the message and then nothing more, as a frozen host or a lost network would.
 */
export async function startProxy(databaseUrl) {
  const target = new URL(databaseUrl);
  const sockets = new Set();
  const track = (socket) => {
    sockets.add(socket);
    return socket.setNoDelay().on('error', () => {});
  };

  const server = createServer((client) => {
    proxy.openClients++;
    track(client).on('close', () => proxy.openClients--);
    if (proxy.isSilent) return client.resume();

    const database = track(connect(target.port, target.hostname));
    let state = 'handshake';
    const relay = (from, source, sink) => {
      let pending = Buffer.alloc(0);
      // The first message of a client has no type byte.
      let lengthAt = from === 'client' ? 0 : 1;
      source.on('close', () => state !== 'stalled' && sink.end());
      source.on('data', (chunk) => {
        pending = Buffer.concat([pending, chunk]);
        while (state !== 'stalled' && state !== 'cut' && pending.length >= lengthAt + 4) {
          const size = lengthAt + pending.readInt32BE(lengthAt);
          if (pending.length < size) return;
          const bytes = pending.subarray(0, size);
          const type = String.fromCharCode(bytes[0]);
          [pending, lengthAt] = [pending.subarray(size), 1];

          const fault = state === 'open' && proxy.inspect?.({ from, type, bytes });
          if (state === 'handshake' && from === 'database' && type === 'Z') state = 'open';
          if (fault !== 'cut before') sink.write(fault === 'stall' ? bytes.subarray(0, size >> 1) : bytes);
          if (fault) state = fault === 'stall' ? 'stalled' : 'cut';
          if (state === 'cut') for (const socket of [client, database]) socket.end();
        }
      });
    };
    relay('client', client, database);
    relay('database', database, client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const proxy = {
    url: Object.assign(new URL(target), { hostname: '127.0.0.1', port: server.address().port }).href,
    /** While set, new connections are accepted and never answered. */
    isSilent: false,
    openClients: 0,
    inspect: undefined,
  };
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return proxy;
}
