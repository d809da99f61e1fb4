import { DELAY_STATUSES } from '../../problems/render.js';
import type { Context } from '../context.js';
import type { FileNode } from '../reading/file-node.js';
import { type ErrorResponse, examplesOf } from './responses.js';

export const isWholeSeconds = (header: unknown): boolean => /^\d+$/.test(String(header).trim());

/** Whether the response declares a `Retry-After` at all. `checkResponseDelay` checks its form. */
export const hasRetryAfter = ({ node }: ErrorResponse): boolean => !!node.get('headers').named('retry-after');

export function checkResponseDelay(context: Context, response: ErrorResponse): void {
  const { report, references, schemas } = context;
  const { node, statusKey, problems, examples } = response;
  if (!DELAY_STATUSES.includes(Number(statusKey))) return;

  const declared = node.get('headers').named('retry-after');
  if (declared) {
    const header = references.follow(declared);
    if (header && !givesWholeSeconds(context, header)) {
      report('delay.missing', header, 'Retry-After is not declared as whole seconds');
    }
    return;
  }
  // `checkBodyDelay` checks each example. An optional member of a shared schema says nothing about this response.
  if (examples.some(({ isProblem }) => isProblem)) return;
  const promisesMember = (media: FileNode): boolean =>
    schemas.requires(media.get('schema'), 'retry_after') &&
    schemas.member(media.get('schema'), 'retry_after').some((member) => isWholeNumber(schemas.parts(member)));
  if (problems.length === 0 || !problems.every(promisesMember)) {
    report('delay.missing', node, `a ${statusKey} needs a Retry-After header or a required integer retry_after`);
  }
}

function givesWholeSeconds(context: Context, header: FileNode): boolean {
  const holder = header.get('content').children()[0] ?? header;
  const schema = holder.get('schema');
  const shown = [...examplesOf(context, holder), ...context.schemas.shownValues(schema)];
  if (!shown.every(({ value }) => isWholeSeconds(value))) return false;
  const parts = context.schemas.parts(schema);
  // Every header is text, so the type `string` is wrong only if its format is a date, a time or a duration.
  const isOther = (part: FileNode): boolean =>
    typesOf(part).includes('number') || /date|time|duration/.test(part.get('format').text ?? '');
  return isWholeNumber(parts) || !parts.some(isOther);
}

const typesOf = (schema: FileNode): unknown[] => [schema.get('type').value].flat();

const isWholeNumber = (parts: readonly FileNode[]): boolean =>
  parts.some((part) => typesOf(part).includes('integer') || Number.isInteger(part.get('multipleOf').value));

/** `hasHeader` is whether a `Retry-After` goes with the body. */
export function checkBodyDelay(
  { report }: Context,
  body: FileNode,
  status: number | undefined,
  hasHeader: boolean,
): void {
  if (!status || !DELAY_STATUSES.includes(status)) return;
  const member = body.get('retry_after');
  if (member.exists && member.value !== null) {
    if (typeof member.value === 'number' && isWholeSeconds(member.value)) return;
    report('delay.missing', member, 'retry_after is not a whole number of seconds');
  } else if (!hasHeader) {
    report('delay.missing', body, `this ${status} has neither retry_after nor a Retry-After header`);
  }
}
