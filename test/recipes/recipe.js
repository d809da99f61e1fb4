// Turns a page of docs/recipes into a project that runs, as a reader who copies its code would.
//
// A code block whose first line is a comment with a file name becomes that file. Shell blocks are run in order, and a
// `json` or `text` block that follows one is what it must print.
import { exec } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { startProgram } from '../support/program.js';

const DEPENDENCIES = ['@electric-sql', 'drizzle-orm', 'express', 'pg', 'zod'];

function createProject() {
  const folder = mkdtempSync(join(tmpdir(), 'etl-recipe-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(resolve('.'), join(folder, 'node_modules/etl-contract'));
  for (const name of DEPENDENCIES) symlinkSync(resolve('node_modules', name), join(folder, 'node_modules', name));
  return folder;
}

/** `env` goes to every program of the recipe, and `edit` may change the page's text first. */
export function openRecipe(name, { env = {}, edit = (text) => text } = {}) {
  const page = edit(readFileSync(`docs/recipes/${name}.md`, 'utf8'));
  const blocks = [...page.matchAll(/^```(\w+)\n(.*?)^```/gms)].map(([, language, code]) => ({ language, code }));
  const cwd = createProject();
  for (const { code } of blocks) {
    const file = code.match(/^(?:\/\/|--) ([\w.]+)\n/)?.[1];
    if (file) writeFileSync(join(cwd, file), code);
  }
  const steps = blocks.flatMap(({ language, code }, at) => {
    if (language !== 'sh' || code.startsWith('npm install')) return [];
    const next = blocks[at + 1];
    return [{ command: code, printed: ['json', 'text'].includes(next?.language) ? next : undefined }];
  });
  let origin;

  /** Runs shell commands in the project. `output` has both stdout and stderr. */
  function run(command) {
    const script = command
      .replaceAll('http://localhost:3000', origin)
      .replaceAll('npx etl-contract', 'node node_modules/etl-contract/dist/cli.js');
    const options = { cwd, env: { ...process.env, FORCE_COLOR: '0', ...env } };
    return new Promise((done) => {
      exec(`exec 2>&1\n${script}`, options, (error, output) => done({ exitCode: error ? error.code : 0, output }));
    });
  }

  return {
    steps,
    run,
    write(file, text) {
      mkdirSync(dirname(join(cwd, file)), { recursive: true });
      writeFileSync(join(cwd, file), text);
    },
    read: (file) => readFileSync(join(cwd, file), 'utf8'),
    async startServer() {
      const server = await startProgram('server.js', { cwd, env });
      origin = server.origin;
      return server;
    },
    /** Runs one of `steps`, checks that it prints what the page shows, and gives its exit code. */
    async follow({ command, printed }) {
      const { exitCode, output } = await run(command);
      if (printed?.language === 'json') expect(JSON.parse(output)).toMatchObject(JSON.parse(printed.code));
      else expect(output).toBe(printed?.code ?? '');
      return exitCode;
    },
  };
}
