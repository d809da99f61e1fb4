/** A decimal value, `digits` × 10^`exponent`, in its one shortest form. Zero has no digits and no sign. */
export interface Decimal {
  readonly negative: boolean;
  readonly digits: string;
  readonly exponent: number;
}

export const MAX_NUMBER_LENGTH = 1000;
export const MAX_NUMBER_EXPONENT = 1000;

export const JSON_NUMBER = /^(-?)(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/;
const ZERO: Decimal = { negative: false, digits: '', exponent: 0 };

/** Reads a JSON number. Gives `undefined` for other text, and for a number past the contract's limits. */
export function parseDecimal(literal: string): Decimal | undefined {
  const match = literal.length <= MAX_NUMBER_LENGTH && JSON_NUMBER.exec(literal);
  if (!match) return undefined;
  const fraction = match[3] ?? '';
  const power = Number(match[4] ?? 0);
  if (Math.abs(power) > MAX_NUMBER_EXPONENT) return undefined;

  const all = match[2] + fraction;
  let start = 0;
  let end = all.length;
  while (all[start] === '0') start++;
  if (start === end) return ZERO;
  while (all[end - 1] === '0') end--;
  const exponent = power - fraction.length + (all.length - end);
  return { negative: match[1] === '-', digits: all.slice(start, end), exponent };
}

export function sameDecimal(a: Decimal, b: Decimal | undefined): boolean {
  return a.digits === b?.digits && a.exponent === b.exponent && a.negative === b.negative;
}

export const wholeDigits = (value: Decimal): number => Math.max(0, value.digits.length + value.exponent);

/** The value as a count of 10^`exponent`, which must not be above the value's own exponent. */
function scaled(value: Decimal, exponent: number): bigint {
  const size = BigInt(value.digits) * 10n ** BigInt(value.exponent - exponent);
  return value.negative ? -size : size;
}

export function compareDecimals(a: Decimal, b: Decimal): number {
  const exponent = Math.min(a.exponent, b.exponent);
  return Math.sign(Number(scaled(a, exponent) - scaled(b, exponent)));
}

export function addDecimals(a: Decimal, b: Decimal): Decimal | undefined {
  const exponent = Math.min(a.exponent, b.exponent);
  return parseDecimal(`${scaled(a, exponent) + scaled(b, exponent)}e${exponent}`);
}

export function isMultipleOf(value: Decimal, step: Decimal): boolean {
  const exponent = Math.min(value.exponent, step.exponent);
  return scaled(value, exponent) % scaled(step, exponent) === 0n;
}

/** Prints without an exponent, rounding half away from zero. */
export function toFixed(value: Decimal, places: number): string {
  const shift = value.exponent + places;
  const unit = 10n ** BigInt(Math.abs(shift));
  const size = shift >= 0 ? BigInt(value.digits) * unit : (BigInt(value.digits) + unit / 2n) / unit;
  const digits = String(size).padStart(places + 1, '0');
  const sign = value.negative && size > 0n ? '-' : '';
  return places === 0 ? sign + digits : `${sign}${digits.slice(0, -places)}.${digits.slice(-places)}`;
}
