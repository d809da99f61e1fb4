/**
 * Makes `instanceof` hold across the ESM and CommonJS builds, which each have their own copy of a class.
 * Subclasses keep the ordinary test unless they are branded too.
 */
export function brand(type: abstract new (...args: never[]) => object, name: string): void {
  const mark = Symbol.for(`etl-contract.${name}`);
  Object.defineProperty(type.prototype, mark, { value: true });
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: unknown, value: unknown): boolean {
      if (this !== type) return Function.prototype[Symbol.hasInstance].call(this, value);
      return (typeof value === 'object' || typeof value === 'function') && value !== null && mark in value;
    },
  });
}
