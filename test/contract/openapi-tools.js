// Runs the tools that SDK authors use on an OpenAPI document.
import { execFile } from 'node:child_process';
import { mkdirSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { folderWith } from '../support/command.js';

const env = { ...process.env, REDOCLY_TELEMETRY: 'off', REDOCLY_SUPPRESS_UPDATE_NOTICE: 'true' };

/** Writes the files to a new project, and gives a function that runs an installed tool in it. */
function projectWith(files) {
  const cwd = folderWith(files);
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(resolve('node_modules/openapi-fetch'), join(cwd, 'node_modules/openapi-fetch'), 'junction');
  return (tool, ...args) =>
    new Promise((done) => {
      execFile(resolve('node_modules/.bin', tool), args, { cwd, env }, (error, stdout, stderr) =>
        done({ failed: error !== null, stdout, stderr }),
      );
    });
}

/** The errors and warnings of Redocly's recommended rules. */
export async function redoclyFindings(document) {
  const run = projectWith({ 'openapi.json': document });
  const { stdout } = await run('redocly', 'lint', 'openapi.json', '--extends=recommended', '--format=json');
  return JSON.parse(stdout).problems.map(({ ruleId, location }) => `${ruleId} at ${location[0].pointer}`);
}

/** The errors of `tsc` for `source`, which imports the output of openapi-typescript as `./api`. */
export async function typeErrors(document, source) {
  const run = projectWith({ 'openapi.json': document, 'use.ts': source });
  const generated = await run('openapi-typescript', 'openapi.json', '--output', 'api.ts');
  if (generated.failed) throw new Error(generated.stderr);
  const { stdout } = await run('tsc', '--strict', '--noEmit', '--skipLibCheck', '--lib', 'es2022,dom', 'use.ts');
  return stdout.match(/error TS.*/g) ?? [];
}
