/** Checks one option, and returns what was expected if the value does not fit. */
export type OptionRule = (value: unknown) => string | undefined;

export const rule =
  (expected: string, fits: (value: unknown) => boolean): OptionRule =>
  (value) =>
    fits(value) ? undefined : expected;

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Accepts any value. It is for an option that is checked elsewhere. */
export const anything: OptionRule = () => undefined;
export const aBoolean: OptionRule = rule('true or false', (value) => typeof value === 'boolean');
export const aFunction: OptionRule = rule('a function', (value) => typeof value === 'function');
export const anObject: OptionRule = rule('an object', isObject);
export const aText: OptionRule = rule('a non-empty string', (value) => typeof value === 'string' && value !== '');

export const anInteger = (min: number, max: number): OptionRule =>
  rule(
    `a whole number from ${min} to ${max}`,
    (value) => typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max,
  );

export const aDuration: OptionRule = anInteger(1, 86_400_000);

export const matching = (pattern: RegExp, expected: string): OptionRule =>
  rule(expected, (value) => typeof value === 'string' && pattern.test(value));

export const oneOf = (...allowed: readonly unknown[]): OptionRule =>
  rule(`one of ${allowed.join(', ')}`, (value) => allowed.includes(value));

/** Throws a `TypeError` that names the first unknown, missing or ill-fitting option. */
export function checkOptions(
  caller: string,
  options: unknown,
  rules: Readonly<Record<string, OptionRule>>,
  required: readonly string[] = [],
): void {
  if (!isObject(options)) {
    const holding = required.length > 0 ? ` with ${required.join(', ')}` : '';
    throw new TypeError(`${caller}: expected an options object${holding}`);
  }
  for (const name of Object.keys(options)) {
    if (!Object.hasOwn(rules, name)) {
      throw new TypeError(`${caller}: unknown option "${name}" (known: ${Object.keys(rules).join(', ')})`);
    }
  }
  for (const [name, check] of Object.entries(rules)) {
    if (options[name] === undefined && !required.includes(name)) continue;
    const expected = check(options[name]);
    if (expected) throw new TypeError(`${caller}: option "${name}" must be ${expected}`);
  }
}

/** Lays the options over their defaults. One that is `undefined` counts as left out. */
export function withDefaults<Defaults extends object, Given extends object>(
  base: Defaults,
  given: Given,
): Defaults & Omit<Given, keyof Defaults> {
  const entries = Object.entries(given).filter(([, value]) => value !== undefined);
  return { ...base, ...Object.fromEntries(entries) } as Defaults & Given;
}
