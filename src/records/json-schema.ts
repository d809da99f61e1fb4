import { Ajv, type ErrorObject } from 'ajv';
import { Ajv2019 } from 'ajv/dist/2019.js';
import { Ajv2020 } from 'ajv/dist/2020.js';
import ajvFormats from 'ajv-formats';
import { compareDecimals, type Decimal, isMultipleOf, parseDecimal } from '../json/decimal.js';
import type { JsonObject } from '../json/exact-number.js';
import { type InputError, pointerTo } from '../problems/problem.js';
import { StandIns } from './stand-ins.js';

/** Gives the errors of a bad record, with pointers into it. */
export type SchemaCheck = (record: JsonObject) => InputError[] | undefined;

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
  let standIns = new StandIns();
  const exact = (value: number): Decimal => standIns.exact(value) ?? decimal(value);

  const ajv = createAjv(schema);
  for (const [keyword, holds] of Object.entries(bounds)) {
    replaceKeyword(ajv, keyword, (limit) => (value) => {
      const behind = standIns.exact(value);
      return holds(behind ? compareDecimals(behind, decimal(limit)) : value - limit);
    });
  }
  replaceKeyword(ajv, 'multipleOf', (step) => (value) => isMultipleOf(exact(value), decimal(step)));
  ajv.addFormat('int64', {
    type: 'number',
    validate: (value: number) =>
      Number.isInteger(value) &&
      compareDecimals(exact(value), INT64_MIN) >= 0 &&
      compareDecimals(exact(value), INT64_MAX) <= 0,
  });

  if ('$async' in schema) throw new Error('$async is not supported');
  const validate = ajv.compile(schema);
  return (record) => {
    standIns = new StandIns();
    return validate(standIns.replaceIn(record)) ? undefined : [describe(validate.errors?.at(-1) as ErrorObject)];
  };
}

function createAjv(schema: object): Ajv {
  const dialect = '$schema' in schema ? String(schema.$schema) : '';
  const Dialect = dialect.includes('draft-07') ? Ajv : dialect.includes('2019-09') ? Ajv2019 : Ajv2020;
  const ajv = new Dialect({
    ownProperties: true,
    strictTypes: false,
    strictTuples: false,
    allowMatchingProperties: true,
  });
  ajvFormats.default(ajv);

  // A misspelt keyword stays an error, but the annotations that OpenAPI allows are not.
  const annotations = JSON.stringify(schema).match(/(?<=")x-[\w-]+(?=":)/g) ?? [];
  ajv.addVocabulary([...new Set(['$anchor', 'example', ...annotations])]);
  return ajv;
}

function replaceKeyword(ajv: Ajv, keyword: string, compile: (operand: number) => (value: number) => boolean): void {
  ajv.removeKeyword(keyword).addKeyword({ keyword, type: 'number', schemaType: 'number', errors: false, compile });
}

function describe({ instancePath, keyword, params }: ErrorObject): InputError {
  const steps = instancePath.split('/').slice(1);
  const member = params.missingProperty ?? params.additionalProperty ?? params.unevaluatedProperty;
  const names = steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
  return { pointer: pointerTo(...names, ...(member === undefined ? [] : [member])), rule: keyword };
}
