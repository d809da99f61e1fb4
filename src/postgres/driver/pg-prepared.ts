// A prepared statement saves parsing and planning, but it belongs to one server session. So statements are prepared only
// on a connection that has a session to itself, which one through a pooler has not.
import { hash } from 'node:crypto';
import type { Statement } from './driver.js';
import type { PgClient } from './pg-client.js';
import type { Execution } from './pg-messages.js';

/** The command tags by which the server says that it has dropped prepared statements. */
const DROPS_STATEMENTS = /^(DISCARD ALL|DEALLOCATE)/;

/** The statements that the server has prepared on one connection. */
export class PreparedStatements {
  private readonly namesByText = new Map<string, string>();

  /** A host may reset a connection before it gives it back to the pool. */
  constructor(client: PgClient) {
    client.connection?.on?.('commandComplete', ({ text }: { text: string }) => {
      if (DROPS_STATEMENTS.test(text)) this.forgetAll();
    });
  }

  plan(statement: Statement): Execution {
    const { text, values = [], isHot } = statement;
    if (!isHot) return unprepared(statement);
    const name = this.namesByText.get(text);
    if (name) return { name, text: undefined, values };
    // The name comes from the text, so that two copies of this package on one pool cannot mistake each other's statements.
    return { name: `etl_${hash('sha256', text).slice(0, 32)}`, text, values };
  }

  /** Call this once the execution has succeeded. */
  remember({ name, text }: Execution): void {
    if (name && text !== undefined) this.namesByText.set(text, name);
  }

  forgetAll(): void {
    this.namesByText.clear();
  }
}

export function unprepared({ text, values = [] }: Statement): Execution {
  return { name: '', text, values };
}
