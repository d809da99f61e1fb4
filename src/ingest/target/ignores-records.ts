// A target that only passes `json` to the database has no use for its first argument, and making the objects would add a
// quarter to the time that Node.js spends on its batch. Such a target gets a Proxy that makes them on demand. Other targets
// need a real array, since `structuredClone` refuses a Proxy. The target's source text tells the two apart.

/** The start of a function, method or arrow function, up to a first parameter that is a plain name without a default. */
const FIRST_PARAMETER = /^[\w$\s]*\(\s*([\w$]+)\s*,/;

/** The ways to reach a parameter without spelling out its name. */
const INDIRECT_USE = /\barguments\b|\beval\b|\\u/;

/**
 * Whether the name of the function's first parameter stands nowhere else in its source. In any doubt this is false, as for a
 * bound function, or for the same word in a comment. That only costs time.
 */
export function ignoresRecords(target: (...args: never[]) => unknown): boolean {
  const source = Function.prototype.toString.call(target);
  const name = FIRST_PARAMETER.exec(source)?.[1];
  return !INDIRECT_USE.test(source) && source.split(/[^\w$]+/).filter((word) => word === name).length === 1;
}

/**
 * Stands in for `array`, and calls `fill` before each use of it. An empty array would not be safe in its place, because a
 * tracing library such as Sentry makes a wrapper show the source of the function within.
 */
export function filledOnUse<Item>(array: Item[], fill: () => unknown): Item[] {
  // Each use looks up a trap in the handler. This handler then has none, so the use goes on to the array.
  return new Proxy(array, new Proxy({}, { get: () => void fill() }));
}
