export interface AuditCheck {
  /** The id, such as `key.replay`, stays the same between releases. */
  readonly id: string;
  /** A `required` check tests what the mightyETL API itself promises. A `recommended` check never fails the audit. */
  readonly level: 'required' | 'recommended';
  /** What the check expects, in one line. */
  readonly title: string;
}

/** The server broke the rule that the check tests. */
export class CheckFailed extends Error {}

/** The rule cannot be tested on this server with these options. */
export class CheckSkipped extends Error {}

/** No further check could show anything, for example because the server is unreachable. */
export class AuditStopped extends Error {}
