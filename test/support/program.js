import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { freePort, waitForPort } from './cluster.js';

/** Runs a server program on a free `PORT` until it is stopped or the test ends. */
export async function startProgram(file, { cwd, env } = {}) {
  const port = await freePort();
  const child = spawn(process.execPath, [file], { cwd, env: { ...process.env, PORT: port, ...env } });
  const exited = once(child, 'exit');
  const program = { origin: `http://127.0.0.1:${port}`, output: '', stop: (signal) => child.kill(signal) && exited };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (text) => {
      program.output += text;
    });
  }
  onTestFinished(() => program.stop('SIGKILL'));
  await Promise.race([waitForPort(port), exited.then(() => Promise.reject(new Error(program.output)))]);
  return program;
}
