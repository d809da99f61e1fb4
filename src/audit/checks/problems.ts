import { isObject } from '../../internal/options.js';
import { findLeaks, leakNames } from '../../lint/leaks/find.js';
import { findDefinition, type ProblemDefinition } from '../../problems/catalog.js';
import { DELAY_STATUSES, PROBLEM_MEDIA_TYPE } from '../../problems/render.js';
import { type Answer, membersOf } from '../answer.js';
import type { AuditedServer } from '../audited-server.js';
import { forEachAnswer, mustKeepContract, type RunnableCheck, recommended, required } from './define.js';

const TEXT_MEMBERS = ['type', 'title', 'detail', 'instance', 'errorCode'];
const KNOWN_MEMBERS = [...TEXT_MEMBERS, 'status', 'correlation_id', 'retry_after', 'errors'];
const RECEIPT_MEMBERS = [...KNOWN_MEMBERS, 'errors_truncated', 'offset'];

const isRefusal = (answer: Answer): boolean => answer.status >= 400;
const isProblem = (answer: Answer): boolean => isRefusal(answer) && mustKeepContract(answer);
const definitionOf = ({ json }: Answer): ProblemDefinition | undefined =>
  findDefinition(typeof json.errorCode === 'string' ? json.errorCode : '');

function checkMembers(answer: Answer, { secrets }: AuditedServer): void {
  const { json, status, request } = answer;
  for (const name of TEXT_MEMBERS) {
    answer.expect(typeof json[name] === 'string' && json[name] !== '', `the member "${name}" as a string`, json[name]);
  }
  answer.expect(json.status === status, `${status} as the member "status"`, json.status);
  const known = /\?(receipt|onInvalid)=|dry-run/.test(request.path) ? RECEIPT_MEMBERS : KNOWN_MEMBERS;
  const extra = Object.keys(json).find((name) => !known.includes(name));
  if (extra !== undefined) throw answer.failure(`the problem has the further member ${secrets.quote(extra)}`);
  // Only the end of the path is compared, since a proxy may have changed the prefix.
  const path = request.path.replace(/\?.*/, '');
  answer.expect(String(json.instance).endsWith(path), 'the path without its query as "instance"', json.instance);
}

function checkLeaks(answer: Answer, { baseUrl, marker, secrets }: AuditedServer): void {
  // The base URL is no leak, since the client knows it.
  const text = answer.text.replaceAll(baseUrl, '');
  const members = membersOf(text);
  const [leak] = findLeaks(Object.keys(members).length > 0 ? members : text);
  if (leak) {
    const place = leak.steps.length > 0 ? `, in ${secrets.quote(leak.steps.join('/'))}` : '';
    throw answer.failure(`the body shows ${leakNames[leak.kind]}${place}`);
  }
  const key = answer.request.key?.replace(/^"|".*/g, '');
  if (key && text.includes(key)) throw answer.failure('the body repeats the Idempotency-Key');
  if (text.includes(marker)) throw answer.failure('the body repeats part of the payload');
  if (secrets.appearIn(text, baseUrl)) throw answer.failure('the body repeats the credentials');
}

/** The errors of a problem, and the rejected records that say more than their index. Both need `extendedProblems`. */
function errorsIn({ json }: Answer): unknown[] {
  const listed = [json.errors, json.rejected].filter(Array.isArray).flat();
  return listed.filter((each) => !isObject(each) || Object.keys(each).join() !== 'index');
}

function checkErrors(answer: Answer): void {
  for (const error of errorsIn(answer)) {
    const { pointer, rule, detail } = isObject(error) ? error : ({} as Record<string, unknown>);
    answer.expect(typeof pointer === 'string' && /^(\/|$)/.test(pointer), 'a JSON pointer as "pointer"', pointer);
    answer.expect(typeof rule === 'string' && rule !== '', 'a "rule" in each error', rule);
    answer.expect(typeof detail === 'string' && detail !== '', 'a "detail" in each error', detail);
  }
}

export const problemChecks: readonly RunnableCheck[] = [
  required(
    'problem.media-type',
    'every refusal is application/problem+json',
    forEachAnswer(isProblem, (answer) => answer.expectMediaType(PROBLEM_MEDIA_TYPE)),
  ),

  required('problem.members', 'every problem has the six members', forEachAnswer(isProblem, checkMembers)),

  required(
    'problem.type',
    "a problem's type is that of its code",
    forEachAnswer(
      (answer) => !!definitionOf(answer),
      (answer) => {
        const type = definitionOf(answer)?.type;
        answer.expect(answer.json.type === type, `the type "${type}"`, answer.json.type);
      },
    ),
  ),

  required(
    'problem.no-leak',
    'no refusal shows internals, a key, a credential or the payload',
    forEachAnswer(isRefusal, checkLeaks),
  ),

  recommended(
    'problem.fixed-wording',
    "a code has the catalog's title, and always the same detail",
    forEachAnswer(
      (answer) => !!definitionOf(answer),
      (answer, { answers }) => {
        const { title, detail, errorCode } = answer.json;
        answer.expect(title === definitionOf(answer)?.title, `the title "${definitionOf(answer)?.title}"`, title);
        const first = answers.find(({ json }) => json.errorCode === errorCode);
        if (detail !== first?.json.detail) throw answer.failure('the detail differs from an earlier one for this code');
      },
    ),
  ),

  recommended(
    'problem.errors',
    'errors, where a server lists them, have a pointer, a rule and a detail',
    forEachAnswer((answer) => isProblem(answer) || 'rejected' in answer.json, checkErrors),
  ),

  recommended(
    'problem.retry-after',
    'a 429, 503 or 504 has Retry-After in whole seconds',
    forEachAnswer(
      ({ status }) => DELAY_STATUSES.includes(status),
      (answer) => {
        const delay = answer.header('retry-after');
        answer.expect(/^\d+$/.test(delay ?? ''), 'Retry-After in whole seconds', delay);
      },
    ),
  ),
];
