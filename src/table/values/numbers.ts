// The converters for numbers. They judge a number by its decimal digits, so that none is rounded on the way. Some first try a
// cheaper test, which passes the common JavaScript numbers without reading their digits.
import { type Decimal, parseDecimal, sameDecimal, toFixed, wholeDigits } from '../../json/decimal.js';
import { isJsonNumber } from '../../json/exact-number.js';
import { counted } from '../../problems/details.js';
import { type Converter, Misfit, outOfRange, precisionAndScale, type Reading, rounded } from './converter.js';

const NOT_A_NUMBER = new Misfit(
  'column_number',
  'takes a number such as 1234.5, with no separators, signs of currency or leading zeros',
);
const TOO_MUCH_MONEY = outOfRange('takes a smaller amount');
const BEYOND_FLOAT = outOfRange('is too large or too close to zero for a floating-point column');
const CHANGED_BY_FLOAT = rounded('has more digits than a floating-point column keeps');
const MAX_INTEGER_DIGITS = 19;

/** Takes a number, or a string in JSON's number syntax or such as `.5`, and leaves it to `convert` to judge its digits. */
function number(convert: (value: Decimal, literal: string) => string | Misfit, misfit = NOT_A_NUMBER): Converter {
  return (value, written) => {
    if (typeof value !== 'string' && !isJsonNumber(value)) return misfit;
    const literal = written ?? (Object.is(value, -0) ? '-0' : String(value));
    const decimal = parseDecimal(literal) ?? parseDecimal(literal.replace(/^(-?)\./, (_, sign) => `${sign}0.`));
    return decimal ? convert(decimal, literal) : misfit;
  };
}

function wholeNumber(min: bigint, max: bigint): Converter {
  const notWhole = new Misfit('column_integer', 'takes a whole number, with no separators or leading zeros');
  const beyond = outOfRange(`takes a whole number from ${min} to ${max}`);
  const convert = number((value) => {
    if (value.exponent < 0) return notWhole;
    if (wholeDigits(value) > MAX_INTEGER_DIGITS) return beyond;
    const text = toFixed(value, 0);
    return BigInt(text) >= min && BigInt(text) <= max ? text : beyond;
  }, notWhole);
  const [low, high] = [Number(min), Number(max)];
  return (value) =>
    typeof value === 'number' && Number.isSafeInteger(value) && value >= low && value <= high
      ? String(value)
      : convert(value);
}

export const integer = (bits: bigint): Converter => wholeNumber(-(2n ** (bits - 1n)), 2n ** (bits - 1n) - 1n);
export const oid: Converter = wholeNumber(0n, 2n ** 32n - 1n);

const anyDecimal = number((_, literal) => literal);

export function numeric(modifier: number): Converter {
  if (modifier < 0)
    return (value, written) => (typeof value === 'number' ? (written ?? String(value)) : anyDecimal(value, written));
  const [precision, scale] = precisionAndScale(modifier);
  const tooFine = rounded(
    scale > 0
      ? `takes at most ${counted(scale, 'decimal place')}`
      : `takes ${scale === 0 ? 'a whole number' : `a multiple of ${10 ** -scale}`}`,
  );
  const tooLarge = outOfRange(
    precision > scale
      ? `takes at most ${counted(precision - scale, 'digit')} before the decimal point`
      : `takes a number closer to zero than ${Number(`1e${precision - scale}`)}`,
  );
  const convert = number((value, literal) => {
    if (value.digits === '') return '0';
    if (value.exponent < -scale) return tooFine;
    return value.digits.length + value.exponent > precision - scale ? tooLarge : literal;
  });
  if (scale < 0 || scale > 15) return convert;

  // No two decimals of up to 15 digits are the same double, so for those, arithmetic can tell whether the value fits.
  const [unit, limit] = [10 ** scale, 10 ** Math.min(precision, 15)];
  return (value) => {
    const units = typeof value === 'number' ? Math.round(value * unit) : Number.NaN;
    return Math.abs(units) < limit && units / unit === value ? String(value) : convert(value);
  };
}

/** Only the database knows how many places its currency has, so `losslessTest` checks those. */
export const money: Converter = number((value, literal) =>
  wholeDigits(value) > MAX_INTEGER_DIGITS ? TOO_MUCH_MONEY : literal,
);

/**
 * A fraction becomes the nearest float, since that is what a float column is for. A whole number or a key must not change:
 * the float must print as the same number, either in its shortest form or with as many digits as were sent.
 */
export function float(round: (double: number) => number, { isKey }: Reading): Converter {
  const convert = number((value, literal) => {
    const stored = round(Number(literal));
    if (!Number.isFinite(stored) || (stored === 0 && value.digits !== '')) return BEYOND_FLOAT;
    if (value.exponent < 0 && !isKey) return literal;
    const printed = [String(stored), stored.toPrecision(Math.min(value.digits.length || 1, 100))];
    return printed.some((text) => sameDecimal(value, parseDecimal(text))) ? literal : CHANGED_BY_FLOAT;
  });
  if (isKey) return convert;
  return (value) =>
    typeof value === 'number' && Math.abs(value) > 1e-30 && Math.abs(value) < 2 ** 24 ? String(value) : convert(value);
}
