// Where a target's whole work is one statement, the store sends it together with the key and the COMMIT. If the database
// refuses that statement, nothing is stored and the work runs as any other.
import { processWide } from '../../internal/process-wide.js';
import { type DirectCall, directWorkOf } from '../../store/built-in.js';
import type { Statement } from '../drivers/driver.js';

/** The store that sends a shortcut, whose functions the statement may call. */
export interface Sender {
  /** Quoted. */
  readonly schema: string;
  readonly keyHash: string | undefined;
}

export interface Shortcut {
  readonly statement: Statement;
  /** The work's result, if that is known beforehand. Otherwise the statement saves it with the key, and gives it. */
  readonly result: string | undefined;
}

type FindShortcut = (call: DirectCall, sender: Sender) => Shortcut | undefined;

/** By the very function, so that a wrapper or a proxy has none. */
export const shortcuts: WeakMap<object, FindShortcut> = processWide('postgres-shortcuts', () => new WeakMap());

export function shortcutFor(work: object, sender: Sender): Shortcut | undefined {
  const direct = directWorkOf(work);
  return direct && shortcuts.get(direct.callee as object)?.(direct.call(), sender);
}
