/**
 * Gives one value for the whole process. A module's variable would exist twice if both the ESM and the CommonJS build
 * are loaded.
 */
export function processWide<T>(name: string, create: () => T): T {
  const shared = globalThis as { [key: symbol]: T | undefined };
  const key = Symbol.for(`etl-contract.${name}`);
  shared[key] ??= create();
  return shared[key];
}
