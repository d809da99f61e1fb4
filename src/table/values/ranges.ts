import { type Converter, Misfit } from './converter.js';

const NOT_A_RANGE = new Misfit('column_type', 'takes a range, such as [lower,upper), or the word empty');
const MAX_RANGE_LENGTH = 4096;
const RANGE = /^([[(])"?([^",]*)"?,"?([^",]*)"?([\])])$/;

/** Takes `empty`, or a range such as `[1,5)` whose bounds `convertBound` takes. A bound may be left out. */
export function rangeOf(convertBound: Converter): Converter {
  return (value) => {
    if (value === 'empty') return value;
    const match = typeof value === 'string' && value.length <= MAX_RANGE_LENGTH && RANGE.exec(value);
    if (!match) return NOT_A_RANGE;
    const [, opening, lower, upper, closing] = match;
    const bounds = [lower, upper].map((bound) => bound && convertBound(bound.trim()));
    return bounds.find((bound) => bound instanceof Misfit) ?? `${opening}${bounds.join()}${closing}`;
  };
}
