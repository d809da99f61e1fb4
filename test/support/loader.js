import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { CLI, folderWith } from './command.js';
import { gatewayTo } from './gateway.js';
import { serve, times } from './serve.js';

export const numbered = (count, prefix = 'r') => times(count, (index) => ({ id: `${prefix}${index}` }));
export const jsonLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');

/** Saves records as JSON Lines, or else the given text or bytes, always under one name and in a new folder. */
export function save(content) {
  return join(folderWith({ 'data.json': Array.isArray(content) ? jsonLines(content) : content }), 'data.json');
}

/** Serves an API behind a gateway, and gives ways to run the built loader against it. */
export async function startLoading(apiOptions, handle) {
  const server = await serve(apiOptions);
  const { baseUrl, requests } = await gatewayTo(server, handle);

  function launch(args, { headers = 'X-Tenant: tenant-a', nodeArgs = [], label = ['--label', 'first'] } = {}) {
    const env = { ...process.env, ETL_CONTRACT_HEADERS: headers };
    const child = spawn(process.execPath, [...nodeArgs, CLI, 'load', '--url', baseUrl, ...label, ...args], { env });
    onTestFinished(() => child.kill('SIGKILL'));
    const ended = Promise.all([once(child, 'exit'), text(child.stdout), text(child.stderr)]);
    return { child, result: ended.then(([[code], stdout, stderr]) => ({ code, stdout, stderr })) };
  }

  return {
    rows: server.rows,
    requests,
    launch,
    load: (content, ...args) => launch([save(content), ...args]).result,
    /** The bodies that held records. */
    batches: () => requests.map(({ body }) => body).filter((body) => body.startsWith('[{')),
  };
}
