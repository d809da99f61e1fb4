import { type Decimal, parseDecimal, toFixed, wholeDigits } from '../json/decimal.js';
import { isJsonNumber, type JsonObject, type JsonValue } from '../json/exact-number.js';
import { pointerTo, refusal } from '../problems/problem.js';

const MAX_AMOUNT_DIGITS = 38;

/**
 * The transform of mightyETL: top-level names in upper case, NAME in upper case, EMAIL in lower case, and AMOUNT
 * as a decimal string with two places, rounded half away from zero.
 */
export function mightyEtlTransform(record: JsonObject): JsonObject {
  const result: JsonObject = {};
  for (const [name, value] of Object.entries(record)) {
    const upperName = name.toUpperCase();
    if (Object.hasOwn(result, upperName)) throw refusal('etl_invalid_record', 'name_collision', pointerTo(name));
    if (upperName === 'NAME' && typeof value === 'string') result.NAME = value.toUpperCase();
    else if (upperName === 'EMAIL' && typeof value === 'string') result.EMAIL = value.toLowerCase();
    else if (upperName === 'AMOUNT' && value !== null) result.AMOUNT = formatAmount(name, value);
    else result[upperName] = value;
  }
  return result;
}

function formatAmount(name: string, value: JsonValue): string {
  const amount = typeof value === 'string' || isJsonNumber(value) ? readAmount(String(value)) : undefined;
  if (!amount || Math.max(amount.digits.length, wholeDigits(amount)) > MAX_AMOUNT_DIGITS) {
    throw refusal('etl_invalid_record', 'invalid_amount', pointerTo(name));
  }
  return toFixed(amount, 2);
}

/** Also takes the unambiguous spellings that JSON forbids: padding, a plus sign, leading zeros, `.5` and `5.`. */
function readAmount(text: string): Decimal | undefined {
  const [, sign, whole, fraction, power = ''] = /^([+-]?)(\d*)(?:\.(\d*))?([eE][+-]?\d+)?$/.exec(text.trim()) ?? [];
  if (!whole && !fraction) return undefined;
  return parseDecimal(`${sign === '-' ? '-' : ''}${whole?.replace(/^0+/, '') || '0'}.${fraction || '0'}${power}`);
}
