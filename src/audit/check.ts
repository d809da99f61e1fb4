export interface AuditCheck {
  /** Stable between releases. */
  readonly id: string;
  /** `required` is what mightyETL itself promises. A `recommended` check never fails the audit. */
  readonly level: 'required' | 'recommended';
  readonly title: string;
}

/** The server broke the rule. */
export class Breach extends Error {}

/** The rule cannot be judged on this server with these options. */
export class NotJudged extends Error {}

/** No further check can tell anything. */
export class Halt extends Error {}

export function ensure(holds: unknown, message: string): asserts holds {
  if (!holds) throw new Breach(message);
}
