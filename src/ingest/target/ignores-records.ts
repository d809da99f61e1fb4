// A target that only passes `json` to the database has no use for its first argument, and making the objects would take a
// quarter of the time that Node.js spends on its batch. An array that makes them on demand would not do: `structuredClone`
// refuses a Proxy, and a getter for each index costs half as much as the objects. So the target's source text is consulted.

/** The start of a function, method or arrow function, up to a first parameter that is a plain name without a default. */
const FIRST_PARAMETER = /^[\w$\s]*\(\s*([\w$]+)\s*,/;

/** The ways to reach a parameter without spelling out its name. */
const INDIRECT_USE = /\barguments\b|\beval\b|\\u/;

/**
 * Is true only if the function cannot reach its first argument, because the parameter's name stands nowhere else in its source.
 * In any doubt it is false, as for a bound function, or for the same word in a comment. That only costs time.
 */
export function ignoresRecords(target: (...args: never[]) => unknown): boolean {
  const source = Function.prototype.toString.call(target);
  const name = FIRST_PARAMETER.exec(source)?.[1];
  return !INDIRECT_USE.test(source) && source.split(/[^\w$]+/).filter((word) => word === name).length === 1;
}
