// The SQL that turns the text of a converter into a value of the column's type.
import type { TypeRules } from './column-types.js';
import type { ColumnType } from './converter.js';

/** SQL for the value of a converted text. It leaves out the column's length or precision, since a cast would cut to fit. */
export function valueOfText(type: ColumnType, text: string): string {
  const items = type.isArray ? `(SELECT items FROM json_to_record(${text}::json) AS list (items text[]))` : text;
  // Money goes through `numeric`, since the setting `lc_monetary` decides how its own text is read.
  return `${items}${type.scalar === 'money' ? `::numeric${type.isArray ? '[]' : ''}` : ''}::${type.unmodified}`;
}

/** SQL for whether the column would store the value unchanged, or `undefined` if its converter has made sure of that. */
export function losslessTest(type: ColumnType & TypeRules, text: string): string | undefined {
  if (!type.needsProbe || type.neverCuts) return undefined;
  const value = valueOfText(type, text);
  const as = (scalar: string): string => scalar + (type.isArray ? '[]' : '');
  const readAs = (scalar: string): string => valueOfText({ ...type, scalar, unmodified: as(scalar) }, text);
  if (type.scalar === 'money') return `${value}::${as('numeric')} = ${readAs('numeric')}`;
  if (type.mustRoundTrip) return `${value}::${as('text')} = ${readAs('text')}`;
  return type.modifier < 0 ? undefined : `${value}::${type.underlying}::text = ${value}::text`;
}
