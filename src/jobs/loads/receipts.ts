import { addDecimals, type Decimal, parseDecimal, toFixed } from '../../json/decimal.js';
import { ExactNumber, isJsonNumber, isJsonObject, type JsonObject, type JsonValue } from '../../json/exact-number.js';

/** Adds the numbers of a part's receipt to those so far, also within inner objects. Any other member is left out. */
export function addReceipt(total: JsonValue | undefined, receipt: JsonObject): JsonObject {
  const sums = new Map(isJsonObject(total) ? Object.entries(total) : []);
  for (const [name, value] of Object.entries(receipt)) {
    const sum = sums.get(name);
    if (isJsonObject(value)) sums.set(name, addReceipt(sum, value));
    else if (isJsonNumber(value)) sums.set(name, isJsonNumber(sum) ? add(String(sum), String(value)) : value);
  }
  return Object.fromEntries(sums);
}

/** Doubles would make 0.30000000000000004 of 0.1 and 0.2. */
function add(a: string, b: string): ExactNumber {
  const sum = addDecimals(parseDecimal(a) as Decimal, parseDecimal(b) as Decimal) as Decimal;
  return new ExactNumber(toFixed(sum, Math.max(0, -sum.exponent)));
}
