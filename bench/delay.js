// A database further away: passes on what is sent to it after a delay, and its answers at once.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

const { port, delayMs } = JSON.parse(process.argv[2]);
const host = '127.0.0.1';

const server = createServer({ noDelay: true }, (client) => {
  const database = connect({ port, host, noDelay: true });
  client.on('data', (bytes) => setTimeout(() => database.write(bytes), delayMs));
  database.pipe(client);
  for (const socket of [client, database])
    socket.on('error', () => {}).on('close', () => client.destroy() && database.destroy());
}).listen(0, host);

await once(server, 'listening');
process.on('disconnect', () => process.exit()).send({ port: server.address().port });
