import { parse } from 'node:path';
import { PROBLEM_MEDIA_TYPE } from '../../problems/render.js';
import type { Context } from '../context.js';
import type { FileNode } from '../reading/file-node.js';
import { checkExample } from './body.js';
import type { Entry } from './catalog.js';
import { hasRetryAfter, isWholeSeconds } from './delay.js';
import { codeOf, errorStatusOf } from './members.js';
import { namesIn, schemasOf } from './openapi.js';
import { covers, type ErrorResponse, isProblemMediaType, parsedBody } from './responses.js';
import { schemasFor } from './schema-folder.js';

export interface OtherFiles {
  readonly entries: readonly Entry[];
  readonly responses: readonly ErrorResponse[];
  readonly schemaFolder: readonly FileNode[];
}

/** A file holds a body, an OpenAPI Example Object, or a recorded response: `{ status, headers, body }`. */
export function checkExampleFile(
  context: Context,
  { entries, responses, schemaFolder }: OtherFiles,
  root: FileNode,
): void {
  const recordedStatus = root.get('body').exists ? root.first(['status', 'statusCode', 'httpStatus']) : undefined;
  const isRecorded = /^[1-5]\d\d$/.test(String(recordedStatus?.value)) && !root.get('title').exists;
  const isExampleObject = root.children().every(({ key }) => /^(summary|description|value|x-.*)$/.test(key));
  const body = isRecorded ? parsedBody(root.get('body')) : (isExampleObject && root.first(['value'])) || root;
  const statusKey = isRecorded ? String(recordedStatus?.value) : statusInName(root.file);

  const status = errorStatusOf(statusKey) ?? errorStatusOf(body.get('status').value);
  if (statusKey && !status) return;

  const covering = responses.filter((response) => status && covers(response, status));
  const naming = covering.filter((response) =>
    namesIn(context, response).has(`${codeOf(body) ?? body.get('type').text}`),
  );
  const ownResponses = naming.length > 0 ? naming : covering;
  const ownSchemas = schemasFor(context, schemaFolder, body);
  if (schemaFolder.length > 0 && ownSchemas.length === 0) {
    context.report(
      'example.schema',
      body,
      'no schema in --schema-dir has its name, its code, or type, title and status',
    );
  }

  const headers = root.get('headers');
  const hasHeaders = isRecorded && headers.exists;
  if (hasHeaders) checkHeaders(context, headers);
  checkExample(context, entries, {
    body,
    statusKey,
    hasRetryAfter: hasHeaders ? !!headers.named('retry-after') : ownResponses.some(hasRetryAfter),
    schemaGroups: [ownSchemas, ownResponses.flatMap(schemasOf)],
  });
}

/** Reads the status from a name such as `404.json`, `404-no-order.json`, `no-order.404.json` or `404/no-order.json`. */
function statusInName(file: string): string | undefined {
  const { dir, name } = parse(file);
  // A leading 100 to 399 may as well be a serial number, so only the usual successes count.
  const found = /^(20[0-7]|[45]\d\d)(?!\d)|[._-](20[0-7]|[45]\d\d)$/.exec(name) ?? /[\\/](20[0-7]|[45]\d\d)$/.exec(dir);
  return found?.[1] ?? found?.[2];
}

function checkHeaders({ report }: Context, headers: FileNode): void {
  const contentType = headers.named('content-type');
  if (contentType && !isProblemMediaType(String(contentType.value))) {
    report('example.media-type', contentType, `is ${contentType.value}, not ${PROBLEM_MEDIA_TYPE}`);
  }
  const delay = headers.named('retry-after');
  if (delay && !isWholeSeconds(delay.value)) report('delay.missing', delay, 'Retry-After is not in whole seconds');
}
