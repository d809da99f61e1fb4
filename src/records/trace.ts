// A schema, a transform or a target may make other records of those that were sent, and an error then points into what was
// made. The client only knows what it sent. So the pointer is kept only where it is certain to mean a member of that: the
// record has a member at the same place, under much the same name, and with much the same value. Any other pointer is cut
// back to its record.
import { ExactNumber } from '../json/exact-number.js';
import { type InputError, pointerTo } from '../problems/problem.js';
import { valueAt } from './values.js';

export const stepsIn = (pointer: string): string[] =>
  pointer
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));

/** Makes an error that points into the record `made` point into the record `sent`. Without them, nothing is certain. */
export function trace(error: InputError, made?: unknown, sent?: unknown): InputError {
  if (error.pointer === '') return error;
  const steps = stepsIn(error.pointer);
  const sentSteps: string[] = [];
  let sentValue = sent;
  for (const step of steps) {
    const name = nameIn(sentValue, step);
    if (name === undefined) return ofWholeRecord(error, steps);
    sentSteps.push(name);
    sentValue = valueAt(sentValue, [name]);
  }
  const isCertain = isMuchTheSame(valueAt(made, steps), sentValue);
  return isCertain ? { ...error, pointer: pointerTo(...sentSteps) } : ofWholeRecord(error, steps);
}

/** Makes `signedUpAt`, `signed_up_at` and `Signed up at` the same. */
export const plainName = (name: string): string => name.replace(/[\s_-]/g, '').toUpperCase();

/** Finds the member of this name, or else the only one that is spelt as `signedUpAt` is for `signed_up_at`. */
function nameIn(container: unknown, name: string): string | undefined {
  if (valueAt(container, [name]) !== undefined) return name;
  if (!isContainer(container) || Array.isArray(container)) return undefined;
  const wanted = plainName(name);
  const [found, other] = Object.keys(container).filter((each) => plainName(each) === wanted);
  return other === undefined ? found : undefined;
}

const isContainer = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !(value instanceof Date || value instanceof ExactNumber);

/** A value may have been trimmed, or have changed its case or its type. An object may have gained or lost members. */
function isMuchTheSame(made: unknown, sent: unknown): boolean {
  if (made === undefined) return false;
  if (isContainer(made) && isContainer(sent)) {
    const shared = Object.keys(sent).filter((name) => Object.hasOwn(made, name));
    const areEmpty = Object.keys(sent).length + Object.keys(made).length === 0;
    return (areEmpty || shared.length > 0) && shared.every((name) => isMuchTheSame(made[name], sent[name]));
  }
  if (isContainer(made) || isContainer(sent)) return false;
  if (made instanceof Date) return made.getTime() === new Date(sent as string).getTime();
  if (typeof made === 'number' && typeof sent === 'string' && sent.trim()) return made === Number(sent);
  return String(made).trim().toUpperCase() === String(sent).trim().toUpperCase();
}

/** The pointers of these rules of `tableTarget` have only names from its options, which a detail may repeat. */
const OF_COLUMN = /^(column_\w+|constraint_\w+|missing_key)$/;

/** The detail speaks of a member, so it now has to say which one. */
function ofWholeRecord({ rule, detail }: InputError, steps: readonly string[]): InputError {
  const name = JSON.stringify(steps.findLast((step) => !/^\d+$/.test(step)));
  if (rule === 'unknown_member') return { pointer: '', rule, detail: 'becomes a row with a member that has no column' };
  return { pointer: '', rule, detail: name && OF_COLUMN.test(rule) ? `becomes a row whose ${name} ${detail}` : detail };
}
