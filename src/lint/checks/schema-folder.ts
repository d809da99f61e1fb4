import { basename } from 'node:path';
import type { Context } from '../context.js';
import type { FileNode } from '../reading/file-node.js';
import { checkAgainstSchemas, checkProblemSchema } from './body.js';
import type { Entry } from './catalog.js';
import { CODE_MEMBERS, codeOf } from './members.js';

/** Tells the schemas of problems from those of requests and successes, which the folder may also hold. */
function describesProblem({ schemas }: Context, schema: FileNode): boolean {
  const has = (name: string): boolean => schemas.member(schema, name).length > 0 || schemas.requires(schema, name);
  return ['type', 'title', 'status'].every(has);
}

export function checkSchemaFolder(context: Context, entries: readonly Entry[], folder: readonly FileNode[]): void {
  for (const schema of folder) {
    if (describesProblem(context, schema)) {
      checkProblemSchema(context, entries, schema);
    } else {
      context.validator.checkSchema(schema);
      for (const example of context.schemas.examples(schema)) checkAgainstSchemas(context, example, [schema]);
    }
  }
}

const normalised = (name: string): string => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
const baseNameOf = ({ file }: FileNode): string =>
  normalised(basename(file).replace(/([.-](schema|example))?\.\w+$/i, ''));

/** Finds the schemas that an example is meant for: by file name, or else by its code, type or status. It must pass one. */
export function schemasFor(context: Context, folder: readonly FileNode[], body: FileNode): FileNode[] {
  const code = codeOf(body);
  const byName = folder.filter((schema) => [baseNameOf(body), normalised(code ?? '')].includes(baseNameOf(schema)));
  if (byName.length > 0) return byName;

  const problems = folder.filter((schema) => describesProblem(context, schema));
  const members = [body.first(CODE_MEMBERS), body.get('type'), body.get('status')];
  for (const member of members.filter((each) => each !== undefined)) {
    const restricting = (member.key === 'status' ? problems : folder)
      .map((schema) => ({ schema, allowed: context.schemas.allowed(schema, member.key) }))
      .filter(({ allowed }) => allowed.some(({ value }) => value === member.value))
      .filter(({ schema }) => member.key !== 'status' || !fixesCodeOrType(context, schema));
    const fewest = Math.min(...restricting.map(({ allowed }) => allowed.length));
    const narrowest = restricting.filter(({ allowed }) => allowed.length === fewest);
    if (narrowest.length > 0) return narrowest.map(({ schema }) => schema);
  }
  const general = problems.filter((schema) => !fixesCodeOrType(context, schema));
  return general.length > 0 ? general : problems;
}

function fixesCodeOrType({ schemas }: Context, schema: FileNode): boolean {
  return [...CODE_MEMBERS, 'type'].some((name) => schemas.allowed(schema, name).length > 0);
}
