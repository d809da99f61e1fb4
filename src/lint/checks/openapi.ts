import { PROBLEM_MEDIA_TYPE } from '../../problems/render.js';
import type { Context } from '../context.js';
import type { FileNode } from '../reading/file-node.js';
import { checkExample, checkProblemSchema } from './body.js';
import type { Entry } from './catalog.js';
import { checkResponseDelay, hasRetryAfter } from './delay.js';
import { BLANK_TYPE, CODE_MEMBERS, checkLeaks, codeOf } from './members.js';
import { covers, type ErrorResponse } from './responses.js';

export function checkResponses(context: Context, entries: readonly Entry[], responses: readonly ErrorResponse[]): void {
  for (const response of responses) {
    const { node, statusKey, isHead, problems, examples } = response;
    const offered = Object.keys(node.get('content').value ?? {}).join(', ');
    if (problems.length === 0 && (offered || !isHead)) {
      const message = `this error response has ${offered || 'no content'}, not ${PROBLEM_MEDIA_TYPE}`;
      context.report('openapi.media-type', node.get('content'), message);
    }
    checkResponseDelay(context, response);
    for (const schema of schemasOf(response)) checkProblemSchema(context, entries, schema);
    for (const { media, isProblem, body } of examples) {
      const schemaGroups = [[media.get('schema')].filter((schema) => schema.exists)];
      const example = { body, statusKey, hasRetryAfter: hasRetryAfter(response), schemaGroups };
      if (isProblem) checkExample(context, entries, example);
      else checkLeaks(context, body, '');
    }
  }
}

export function schemasOf({ problems }: ErrorResponse): FileNode[] {
  return problems.map((media) => media.get('schema')).filter((schema) => schema.exists);
}

/** Each code needs a response that names it. That must have the code's status, as all responses may share one list. */
export function checkCoverage(context: Context, entries: readonly Entry[], responses: readonly ErrorResponse[]): void {
  const named = responses.map((response) => ({ response, names: namesIn(context, response) }));
  for (const { node, code, status, type = BLANK_TYPE } of entries) {
    if (node.get('onlyInJobs').value === true) continue;
    const having = named.filter(({ names }) => names.has(code) || (type !== BLANK_TYPE && names.has(type)));
    if (having.some(({ response }) => !status || covers(response, status))) continue;
    const others = [...new Set(having.map(({ response }) => response.statusKey))].join(', ');
    const message = others
      ? `no ${status} response of the OpenAPI document has "${code}"; it is only under ${others}`
      : `no response of the OpenAPI document has "${code}" in a schema, an example or its description`;
    context.report('openapi.missing-code', node, message);
  }
}

/** Returns the codes that a response can carry, or its types if it has no codes. */
export function namesIn({ schemas }: Context, { node, examples }: ErrorResponse): Set<string> {
  const mediaSchemas = node
    .get('content')
    .children()
    .map((media) => media.get('schema'));
  const allowed = (name: string): FileNode[] => mediaSchemas.flatMap((schema) => schemas.allowed(schema, name));
  const nameOf = (body: FileNode): unknown => codeOf(body) ?? body.get('type').value;

  const codes = CODE_MEMBERS.flatMap(allowed);
  const fixed = codes.length > 0 ? codes : allowed('type');
  const names = [...fixed.map(({ value }) => value), ...examples.map(({ body }) => nameOf(body))];
  // The description and the schemas' examples count only if no schema lists the allowed codes.
  if (codes.length === 0) {
    for (const schema of mediaSchemas) {
      const members = [...CODE_MEMBERS, 'type'].flatMap((name) => schemas.member(schema, name));
      const shown = members.flatMap((member) => schemas.examples(member)).map(({ value }) => value);
      names.push(...shown, ...schemas.examples(schema).map(nameOf));
    }
    const listed = node.children().filter(({ key }) => key.startsWith('x-'));
    names.push(...listed.flatMap(({ value }) => value), ...codesInProse(node.get('description').text ?? ''));
  }
  return new Set(names.map(String));
}

/** Finds the words in backticks, and those that look like codes, such as `out_of_stock` or `E1001`. */
function codesInProse(text: string): string[] {
  const words = text.match(/(?<=`)[^`\s]+(?=`)|\w+([.:/-]+\w+)*/g) ?? [];
  return words.filter((word) => text.includes(`\`${word}\``) || !/^[A-Z]?[a-z]+$/.test(word));
}
