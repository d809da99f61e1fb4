import { PROBLEM_MEDIA_TYPE } from '../../problems/render.js';
import type { Context } from '../context.js';
import type { FileNode } from '../reading/file-node.js';

export interface ErrorResponse {
  /** The Response Object, with references followed. */
  readonly node: FileNode;
  /** Its key in `responses`, such as `404`, `4XX` or `default`. */
  readonly statusKey: string;
  readonly isHead: boolean;
  /** The Media Type Objects that are problems. */
  readonly problems: readonly FileNode[];
  readonly examples: readonly ResponseExample[];
}

export interface ResponseExample {
  readonly media: FileNode;
  readonly isProblem: boolean;
  readonly body: FileNode;
}

const METHODS = /^(get|put|post|delete|options|head|patch|trace|query)$/;

export function isProblemMediaType(contentType: string): boolean {
  return contentType.split(';')[0]?.trim().toLowerCase() === PROBLEM_MEDIA_TYPE;
}

export function covers({ statusKey }: Pick<ErrorResponse, 'statusKey'>, status: number): boolean {
  return statusKey === 'default' || statusKey === String(status) || statusKey === `${Math.floor(status / 100)}XX`;
}

/** Parses a body that is written as a string of JSON, and returns any other as it is. */
export function parsedBody(body: FileNode): FileNode {
  try {
    return body.text === undefined ? body : body.withValue(JSON.parse(body.text));
  } catch {
    return body;
  }
}

/** Reads the error responses of the API's operations. Those of webhooks and callbacks come from other servers. */
export function readResponses(context: Context, root: FileNode): ErrorResponse[] | undefined {
  const { references, report } = context;
  if (!/^3(\.|$)/.test(String(root.get('openapi').value))) {
    report('openapi.invalid', root, 'is not an OpenAPI 3 document');
    return undefined;
  }
  const operations = (references.follow(root.get('paths'))?.children() ?? [])
    .filter((path) => !path.key.startsWith('x-'))
    .flatMap((path) => (path.get('$ref').exists ? [path, references.follow(path)] : [path]))
    .flatMap((path) => path?.children().filter((member) => METHODS.test(member.key)) ?? []);
  if (operations.length === 0) {
    report('openapi.invalid', root.get('paths'), 'has no operation');
    return undefined;
  }
  return operations.flatMap((operation) => errorResponsesOf(context, operation));
}

function problemsIn(response: FileNode): FileNode[] {
  const content = response.get('content').children();
  return content.filter(({ key }) => isProblemMediaType(key));
}

function errorResponsesOf(context: Context, operation: FileNode): ErrorResponse[] {
  const responses = context.references.follow(operation)?.get('responses');
  const all = (responses && context.references.follow(responses)?.children()) ?? [];
  const hasSuccess = all.some(({ key }) => /^[123]/.test(key));
  return all.flatMap((given) => {
    // A success counts only if it is declared as a problem, which its examples will then contradict.
    const isError = /^([45](\d\d|XX)|default)$/i.test(given.key) || problemsIn(given).length > 0;
    const node = isError && context.references.follow(given);
    if (!node) return [];
    const content = node.get('content').children();
    const problems = problemsIn(node);
    // Where no success is listed, `default` stands for it.
    if (given.key === 'default' && !hasSuccess && problems.length === 0) return [];
    const examples = content.flatMap((media) =>
      examplesOf(context, media).map((body) => ({
        media,
        isProblem: isProblemMediaType(media.key),
        body: parsedBody(body),
      })),
    );
    const statusKey = given.key.replace(/xx/i, 'XX');
    return [{ node, statusKey, isHead: operation.key === 'head', problems, examples }];
  });
}

/** Returns the values of `example` and `examples`, on a Media Type or Header Object. */
export function examplesOf({ references }: Context, holder: FileNode): FileNode[] {
  const named = holder.get('examples').children();
  const values = named.map((given) => {
    const example = references.follow(given);
    if (example?.get('externalValue').exists) return references.target(example.get('externalValue'));
    // A body is often put straight under its name, or in the file that the name refers to.
    return example?.first(['value', 'dataValue']) ?? (example?.first(['summary', 'description']) ? undefined : example);
  });
  const single = references.follow(holder.get('example'));
  return [single, ...values].filter((value): value is FileNode => value?.exists === true);
}
