import { basename } from 'node:path';
import { checkAgainstSchemas, checkProblemSchema } from './body.js';
import type { Entry } from './catalog.js';
import type { Context } from './context.js';
import { CODE_MEMBERS, codeOf } from './members.js';
import type { Spot } from './spot.js';

/** The folder may also hold the schemas of requests and successes. */
function describesProblem({ schemas }: Context, schema: Spot): boolean {
  const has = (name: string): boolean => schemas.member(schema, name).length > 0 || schemas.requires(schema, name);
  return ['type', 'title', 'status'].every(has);
}

export function checkSchemaFolder(context: Context, entries: readonly Entry[], folder: readonly Spot[]): void {
  for (const schema of folder) {
    if (describesProblem(context, schema)) {
      checkProblemSchema(context, entries, schema);
    } else {
      context.validator.checkSchema(schema);
      for (const example of context.schemas.examples(schema)) checkAgainstSchemas(context, example, [schema]);
    }
  }
}

const plain = (name: string): string => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
const stemOf = ({ file }: Spot): string => plain(basename(file).replace(/([.-](schema|example))?\.\w+$/i, ''));

/** The schemas of a folder that are most particular to an example, of which it must pass one. */
export function schemasFor(context: Context, folder: readonly Spot[], body: Spot): Spot[] {
  const code = codeOf(body);
  const byName = folder.filter((schema) => [stemOf(body), plain(code ?? '')].includes(stemOf(schema)));
  if (byName.length > 0) return byName;

  const problems = folder.filter((schema) => describesProblem(context, schema));
  const members = [body.first(CODE_MEMBERS), body.get('type'), body.get('status')];
  for (const member of members.filter((each) => each !== undefined)) {
    const confining = (member.key === 'status' ? problems : folder)
      .map((schema) => ({ schema, allowed: context.schemas.allowed(schema, member.key) }))
      .filter(({ allowed }) => allowed.some(({ value }) => value === member.value))
      .filter(({ schema }) => member.key !== 'status' || !fixesIdentity(context, schema));
    const fewest = Math.min(...confining.map(({ allowed }) => allowed.length));
    const narrowest = confining.filter(({ allowed }) => allowed.length === fewest);
    if (narrowest.length > 0) return narrowest.map(({ schema }) => schema);
  }
  const general = problems.filter((schema) => !fixesIdentity(context, schema));
  return general.length > 0 ? general : problems;
}

function fixesIdentity({ schemas }: Context, schema: Spot): boolean {
  return [...CODE_MEMBERS, 'type'].some((name) => schemas.allowed(schema, name).length > 0);
}
