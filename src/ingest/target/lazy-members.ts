// Two members of a target's context are slow to make, and many targets use neither: `json` and `signal`. They must be the
// context's own members, so that `{ ...context }` has them too. A Proxy is several times quicker to make than own getters.
import type { Deadline } from '../../internal/deadline.js';
import type { Records } from '../../records/forms.js';
import type { TargetContext } from '../../store/target.js';

/** A context in which these two members are `undefined` until something looks at them. */
interface Unfilled extends Omit<TargetContext<unknown>, 'json' | 'signal'> {
  json: string | undefined;
  signal: AbortSignal | undefined;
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
    if (name === 'json') context.json ??= this.records.json;
    else if (name === 'signal') context.signal ??= this.deadline.signal;
    return context[name];
  }

  /** `Object.freeze` asks for this too, so it cannot freeze a member that is still unfilled. */
  getOwnPropertyDescriptor(context: Unfilled, name: keyof Unfilled): PropertyDescriptor | undefined {
    this.get(context, name);
    return Reflect.getOwnPropertyDescriptor(context, name);
  }
}
