import type { ErrorObject } from 'ajv';
import { compareDecimals, type Decimal, isMultipleOf, parseDecimal } from '../../json/decimal.js';
import type { JsonObject } from '../../json/exact-number.js';
import type { InputError } from '../../problems/problem.js';
import { createValidator, describeError, PatternOverflow } from './ajv.js';
import { StandIns } from './stand-ins.js';
import { UniqueItems } from './unique-items.js';

/** Gives the errors of a bad record, with pointers into it. */
export type SchemaCheck = (record: JsonObject, mayHaveExactNumbers: boolean) => InputError[] | undefined;

const bounds: Record<string, (order: number) => boolean> = {
  minimum: (order) => order >= 0,
  maximum: (order) => order <= 0,
  exclusiveMinimum: (order) => order > 0,
  exclusiveMaximum: (order) => order < 0,
};

const decimal = (value: number | string): Decimal => parseDecimal(String(value)) as Decimal;
const INT64_MIN = decimal('-9223372036854775808');
const INT64_MAX = decimal('9223372036854775807');

/** Compiles a JSON Schema for one record. It never coerces, fills in or removes anything. */
export function compileJsonSchema(schema: object): SchemaCheck {
  if ('$async' in schema) throw new Error('$async is not supported');
  // These two belong to the record that is being checked. Most records need neither, so they are made on demand.
  let standIns: StandIns | undefined;
  let uniqueItems: UniqueItems | undefined;
  const exact = (value: number): Decimal => standIns?.exact(value) ?? decimal(value);

  // Ajv would judge numbers as doubles, and compare every pair of items. So those keywords are replaced.
  const ajv = createValidator(schema);
  function replaceNumeric(keyword: string, holds: (value: number, operand: number, exactly: Decimal) => boolean): void {
    const compile = (operand: number) => {
      const exactly = decimal(operand);
      return (value: number) => holds(value, operand, exactly);
    };
    ajv.removeKeyword(keyword).addKeyword({ keyword, type: 'number', schemaType: 'number', errors: false, compile });
  }
  for (const [keyword, holds] of Object.entries(bounds)) {
    replaceNumeric(keyword, (value, limit, exactLimit) => {
      const behind = standIns?.exact(value);
      return holds(behind ? compareDecimals(behind, exactLimit) : value - limit);
    });
  }
  replaceNumeric('multipleOf', (value, _, step) => isMultipleOf(exact(value), step));
  ajv.addFormat('int64', {
    type: 'number',
    validate: (value: number) =>
      Number.isSafeInteger(value) ||
      (Number.isInteger(value) &&
        compareDecimals(exact(value), INT64_MIN) >= 0 &&
        compareDecimals(exact(value), INT64_MAX) <= 0),
  });
  ajv.removeKeyword('uniqueItems').addKeyword({
    keyword: 'uniqueItems',
    type: 'array',
    schemaType: 'boolean',
    errors: false,
    validate: (isWanted: boolean, items: unknown[]) => {
      uniqueItems ??= new UniqueItems();
      return !isWanted || uniqueItems.holdsFor(items);
    },
  });

  const validate = ajv.compile(schema);
  return (record, mayHaveExactNumbers) => {
    standIns = mayHaveExactNumbers ? new StandIns() : undefined;
    uniqueItems = undefined;
    try {
      return validate(standIns?.replaceIn(record) ?? record)
        ? undefined
        : [describeError(validate.errors as ErrorObject[])];
    } catch (error) {
      if (error instanceof PatternOverflow) return [{ pointer: '', rule: 'too_long_for_pattern' }];
      throw error;
    }
  };
}
