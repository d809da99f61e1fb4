import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

export const CLI = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));

/** Runs the `etl-contract` command in this process. It changes the working directory, so run only one at a time. */
export async function runCommand(args, { cwd = '.', env = {} } = {}) {
  const { runCli } = await import('../../src/cli/run.js');
  const output = { stdout: '', stderr: '' };
  const streamTo = (name) => ({
    write(text) {
      output[name] += text;
    },
  });
  const home = process.cwd();
  process.chdir(cwd);
  try {
    const exitCode = await runCli(args, { stdin: [], stdout: streamTo('stdout'), stderr: streamTo('stderr'), env });
    return { exitCode, ...output };
  } finally {
    process.chdir(home);
  }
}

/** Like `runCommand`, but runs the built command in a process of its own, which takes far longer. */
export function spawnCommand(args, { cwd, env } = {}) {
  return new Promise((resolve) => {
    const options = { cwd, env: { PATH: process.env.PATH, ...env }, timeout: 50_000 };
    const child = execFile(process.execPath, [CLI, ...args], options, (_, stdout, stderr) =>
      resolve({ exitCode: child.exitCode, stdout, stderr }),
    );
  });
}

/** A folder with these files, until the running test ends. What is neither text nor bytes is written as JSON. */
export function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), 'etl-contract-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    const isRaw = typeof content === 'string' || content instanceof Uint8Array;
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), isRaw ? content : JSON.stringify(content, null, 2));
  }
  return folder;
}
