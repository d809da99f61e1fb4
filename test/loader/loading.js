import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { runCli } from '../../src/cli/run.js';
import { CLI, folderWith } from '../support/command.js';
import { gatewayTo } from '../support/gateway.js';
import { serve, times } from '../support/serve.js';

const HEADERS = 'X-Tenant: tenant-a';
const LABEL = ['--label', 'first'];

export const numbered = (count, prefix = 'r') => times(count, (index) => ({ id: `${prefix}${index}` }));
export const jsonLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');

/** Saves records as JSON Lines, or else the given text or bytes, always under one name and in a new folder. */
export function save(content) {
  return join(folderWith({ 'data.json': Array.isArray(content) ? jsonLines(content) : content }), 'data.json');
}

/** Serves an API behind a gateway, and gives ways to run the `load` command against it. */
export async function startLoading(apiOptions, handle) {
  const server = await serve(apiOptions);
  const { baseUrl, requests } = await gatewayTo(server, handle);
  const command = ['load', '--url', baseUrl];

  /** Runs the command in this process. */
  async function run(args, { headers = HEADERS, label = LABEL, isTTY = false } = {}) {
    const result = { stdout: '', stderr: '' };
    const output = (name) => ({ isTTY, write: (written) => (result[name] += written) });
    const code = await runCli([...command, ...label, ...args.map(String)], {
      stdin: Readable.from([]),
      stdout: output('stdout'),
      stderr: output('stderr'),
      env: { ETL_CONTRACT_HEADERS: headers },
    });
    return { code, ...result };
  }

  /** Runs the built command as a process of its own. */
  function launch(args, { nodeArgs = [] } = {}) {
    const env = { ...process.env, ETL_CONTRACT_HEADERS: HEADERS };
    const child = spawn(process.execPath, [...nodeArgs, CLI, ...command, ...LABEL, ...args], { env });
    onTestFinished(() => child.kill('SIGKILL'));
    const ended = Promise.all([once(child, 'exit'), text(child.stdout), text(child.stderr)]);
    return { child, result: ended.then(([[code], stdout, stderr]) => ({ code, stdout, stderr })) };
  }

  return {
    server,
    rows: server.rows,
    requests,
    run,
    launch,
    load: (content, ...args) => run([save(content), ...args]),
    /** The bodies that held records. */
    batches: () => requests.map(({ body }) => body).filter((body) => body.startsWith('[{')),
  };
}
