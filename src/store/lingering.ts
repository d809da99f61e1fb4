import type { Deadline } from '../internal/deadline.js';
import { processWide } from '../internal/process-wide.js';

/** By the deadline of an operation that has given up on its connection: resolves when that is back in the pool. */
export const lingering: WeakMap<Deadline, Promise<unknown>> = processWide('lingering', () => new WeakMap());
