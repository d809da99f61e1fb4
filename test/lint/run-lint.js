import { readdirSync } from 'node:fs';
import { folderWith, runCommand } from '../support/command.js';

const flags = {
  catalog: '--catalog',
  openapi: '--openapi',
  baseline: '--baseline',
  schemas: '--schema-dir',
  examples: '--examples',
};

/** The options for a folder whose files are named for their roles, such as `catalog.yaml` and `examples/`. */
export function argumentsFor(folder) {
  return readdirSync(folder).flatMap((name) => {
    const flag = flags[name.split('.')[0]];
    return flag ? [flag, name] : [];
  });
}

/** Lints a folder, or files to put in one. `found` has the rule, file and place of each finding. */
export async function lint(files, ...more) {
  const cwd = typeof files === 'string' ? files : folderWith(files);
  const { exitCode, stdout, stderr } = await runCommand(['lint', '--json', ...argumentsFor(cwd), ...more], { cwd });
  if (stderr) throw new Error(stderr);
  const result = JSON.parse(stdout);
  return {
    ...result,
    exitCode,
    stdout,
    found: result.findings.map(({ rule, file, place }) => `${rule} ${file}#${place}`),
  };
}
