import type { Answer } from './answer.js';
import { NotJudged } from './check.js';
import type { Probe } from './probe.js';
import type { RunnableCheck } from './runnable-check.js';

type Judge = (answer: Answer, probe: Probe) => unknown;

/** A check that sends nothing, and judges the answers so far. */
export function survey(isSubject: (answer: Answer) => boolean, judge: Judge): RunnableCheck['run'] {
  return (probe) => {
    const subjects = probe.answers.filter(isSubject);
    if (subjects.length === 0) throw new NotJudged('the server gave no such response');
    for (const answer of subjects) judge(answer, probe);
  };
}

/** Leaves out what may come from a filter or a gateway in front, and answers to what mightyETL does not promise. */
export function isPromised({ json, question, status }: Answer): boolean {
  const mayBeFromFront = question.as === 'nobody' || [429, 502, 503, 504].includes(status);
  return json.errorCode !== undefined || !(mayBeFromFront || question.level === 'recommended');
}
