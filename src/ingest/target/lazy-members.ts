// Two members of a target's context are slow to make, and many targets use neither: `json` and `signal`. They must be the
// context's own members, so that `{ ...context }` has them too. A Proxy is several times quicker to make than own getters.
import type { Deadline } from '../../internal/deadline.js';
import type { Records } from '../../records/forms.js';
import type { TargetContext } from '../../store/target.js';

/** This stands in for a member until something reads it. Only `console.log` and debuggers, which look past a Proxy, show it. */
export const UNFILLED: unique symbol = Symbol('made on demand');

interface Unfilled extends Omit<TargetContext<unknown>, 'json' | 'signal'> {
  json: string | typeof UNFILLED;
  signal: AbortSignal | typeof UNFILLED;
}

export function withLazyMembers(context: Unfilled, records: Records, deadline: Deadline): TargetContext<unknown> {
  return new Proxy(context, new Filler(records, deadline)) as TargetContext<unknown>;
}

class Filler implements ProxyHandler<Unfilled> {
  constructor(
    private readonly records: Records,
    private readonly deadline: Deadline,
  ) {}

  get(context: Unfilled, name: keyof Unfilled): unknown {
    if (name === 'json' && context.json === UNFILLED) context.json = this.records.json;
    else if (name === 'signal' && context.signal === UNFILLED) context.signal = this.deadline.signal;
    return context[name];
  }

  /** Whatever lists the members fills them too. Otherwise `Object.freeze` would keep them from ever being filled. */
  getOwnPropertyDescriptor(context: Unfilled, name: keyof Unfilled): PropertyDescriptor | undefined {
    this.get(context, name);
    return Reflect.getOwnPropertyDescriptor(context, name);
  }
}
