import { hash } from 'node:crypto';
import { TransientError } from '../../internal/transient-error.js';
import type { Statement } from './driver.js';

/** How one statement goes over the wire. An empty name is the unnamed statement. */
export interface Preparation {
  readonly name: string;
  readonly needsParse: boolean;
}

const NO_SUCH_STATEMENT = '26000';
const UNNAMED: Preparation = { name: '', needsParse: true };

/**
 * The named statements on the connections of one pool. They save parsing and planning, but belong to a server session,
 * so they are used only on a connection that is known to have one to itself.
 */
export class PreparedStatements {
  private readonly names = new Map<string, string>();
  /** `undefined` for a connection through a pooler. */
  private readonly known = new WeakMap<object, Set<string> | undefined>();
  private isOff = false;

  needsCheck(client: object): boolean {
    return !this.isOff && !this.known.has(client);
  }

  register(client: object, isDirect: boolean): void {
    this.known.set(client, isDirect ? new Set() : undefined);
  }

  plan(client: object, { text, isHot }: Statement): Preparation {
    const prepared = this.known.get(client);
    if (!isHot || !prepared || this.isOff) return UNNAMED;
    // Named after its text, so that two copies of this package on one pool cannot mistake each other's.
    const name = this.names.get(text) ?? `etl_${hash('sha256', text).slice(0, 32)}`;
    this.names.set(text, name);
    return { name, needsParse: !prepared.has(name) };
  }

  succeeded(client: object, { name }: Preparation): void {
    if (name) this.known.get(client)?.add(name);
  }

  /** Gives the error to report. A host that has run DISCARD ALL or DEALLOCATE once will do so again. */
  failed(error: Error & { code?: string }): Error {
    if (error.code !== NO_SUCH_STATEMENT) return error;
    this.isOff = true;
    return new TransientError('A prepared statement was discarded', { cause: error });
  }
}
