// Throwaway PostgreSQL and PgBouncer servers on loopback, from the installed binaries.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

const DEBIAN_ROOT = '/usr/lib/postgresql';

export function findProgram(name) {
  const versions = existsSync(DEBIAN_ROOT) ? readdirSync(DEBIAN_ROOT).sort((a, b) => b - a) : [];
  const folders = [
    ...process.env.PATH.split(delimiter),
    ...versions.map((v) => join(DEBIAN_ROOT, v, 'bin')),
    '/usr/sbin',
  ];
  return folders.map((folder) => join(folder, name)).find(existsSync);
}

/**
 * A port for a program that will listen on it a little later. It lies below the range from which the system hands out
 * ports, because a test in another file could otherwise be given the same one in the meantime.
 */
export async function freePort() {
  const port = randomInt(11_000, 32_768);
  const server = createServer().listen(port, '127.0.0.1');
  try {
    await once(server, 'listening');
  } catch (error) {
    if (error.code === 'EADDRINUSE') return freePort();
    throw error;
  }
  await promisify(server.close).call(server);
  return port;
}

export async function waitForPort(port) {
  for (let tries = 0; ; tries++) {
    const socket = connect(port, '127.0.0.1');
    try {
      return await once(socket, 'connect');
    } catch (error) {
      if (tries === 600) throw error;
      await sleep(50);
    } finally {
      socket.destroy();
    }
  }
}

/** A folder, and the spawn options to work in it. Neither server runs as root. */
function workspace() {
  const folder = mkdtempSync(join(tmpdir(), 'etl-contract-'));
  if (process.getuid?.() !== 0) return { folder, options: { cwd: folder } };
  const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'nobody'])));
  chownSync(folder, uid, gid);
  return { folder, options: { cwd: folder, uid, gid } };
}

/** With `standbyOf`, the server is a streaming standby of that one. */
export async function startPostgres({ settings = {}, standbyOf } = {}) {
  const { folder, options } = workspace();
  const data = join(folder, 'data');
  const port = await freePort();
  const run = (name, ...args) => promisify(execFile)(findProgram(name), args, options);
  const control = (...args) => run('pg_ctl', '-D', data, '-l', join(folder, 'log'), '-w', ...args);

  if (standbyOf) await run('pg_basebackup', '-d', standbyOf.url, '-D', data, '-R', '-c', 'fast', '--no-sync');
  else await run('initdb', '-D', data, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync');
  const all = { port, listen_addresses: '127.0.0.1', unix_socket_directories: '', max_connections: 200, ...settings };
  appendFileSync(
    join(data, 'postgresql.conf'),
    Object.entries(all)
      .map(([name, value]) => `${name} = '${value}'\n`)
      .join(''),
  );
  await control('start');

  return {
    port,
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    start: () => control('start'),
    crash: () => control('stop', '-m', 'immediate'),
    promote: () => control('promote'),
    async remove() {
      await control('stop', '-m', 'immediate').catch(() => {});
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** PgBouncer in transaction mode, in front of the database at `databaseUrl`. */
export async function startPgBouncer(databaseUrl) {
  const { folder, options } = workspace();
  const { hostname, port: serverPort, pathname, username, password } = new URL(databaseUrl);
  const port = await freePort();
  const login = `user=${username}${password && ` password=${decodeURIComponent(password)}`}`;
  writeFileSync(
    join(folder, 'pgbouncer.ini'),
    `[databases]
pooled = host=${hostname} port=${serverPort || 5432} dbname=${pathname.slice(1)} ${login}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
`,
  );
  const child = spawn(findProgram('pgbouncer'), ['pgbouncer.ini'], { ...options, stdio: 'ignore' });
  await waitForPort(port);
  return {
    url: `postgres://${username}@127.0.0.1:${port}/pooled`,
    async remove() {
      child.kill('SIGKILL');
      await once(child, 'exit');
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
