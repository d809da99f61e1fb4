/** One value for the process, even where it has loaded both the ESM and the CommonJS build. */
export function processWide<T>(name: string, create: () => T): T {
  const shared = globalThis as { [key: symbol]: T | undefined };
  const key = Symbol.for(`etl-contract.${name}`);
  shared[key] ??= create();
  return shared[key];
}
