// Ajv, set up so that no record within the limits costs much more than its size.
import { Ajv, type CodeKeywordDefinition, type ErrorObject } from 'ajv';
import { Ajv2019 } from 'ajv/dist/2019.js';
import { Ajv2020 } from 'ajv/dist/2020.js';
import ajvFormats from 'ajv-formats';
import { type InputError, pointerTo } from '../../problems/problem.js';
import { keywordDetail, unionDetail } from '../schema-details.js';
import { linearFormats } from './formats.js';

export function createValidator(schema: object): Ajv {
  const dialect = '$schema' in schema ? String(schema.$schema) : '';
  const Dialect = dialect.includes('draft-07') ? Ajv : dialect.includes('2019-09') ? Ajv2019 : Ajv2020;
  const ajv = new Dialect({
    ownProperties: true,
    // This puts the operand of the keyword into each error, for its detail.
    verbose: true,
    strictTypes: false,
    strictTuples: false,
    allowMatchingProperties: true,
    code: { process: fenceNames, regExp: Object.assign(compilePattern, { code: 'new RegExp' }) },
  });
  ajvFormats.default(ajv);
  for (const [name, format] of Object.entries(linearFormats)) ajv.addFormat(name, format);
  forgetMisses(ajv.getKeyword('contains') as CodeKeywordDefinition);

  // A misspelt keyword stays an error, but the annotations that OpenAPI allows are not.
  const annotations = JSON.stringify(schema).match(/(?<=")x-[\w-]+(?=":)/g) ?? [];
  ajv.addVocabulary([...new Set(['$anchor', 'example', ...annotations])]);
  return ajv;
}

/** Ajv's `contains` keeps an error for each item that does not match, which takes quadratic time under a `$ref`. */
function forgetMisses(contains: CodeKeywordDefinition): void {
  const { code } = contains;
  contains.code = (context) => {
    const checkItem = context.subschema.bind(context);
    context.subschema = (item, valid) => {
      const result = checkItem(item, valid);
      context.reset();
      return result;
    };
    code(context);
  };
}

/** Thrown where a text is too long for one of the schema's patterns, so that there is no verdict. */
export class PatternOverflow extends Error {}

function compilePattern(source: string, flags: string): { test(text: string): boolean; toString(): string } {
  const pattern = new RegExp(source, flags);
  return {
    test(text) {
      try {
        return pattern.test(text);
      } catch (error) {
        throw error instanceof RangeError ? new PatternOverflow() : error;
      }
    },
    // Ajv tells patterns apart by this.
    toString: () => String(pattern),
  };
}

/**
 * Ajv's code escapes a member's name anew for the path of each value below it, which is quadratic under a long name.
 * This rewrites that code to put the name between two U+0000 instead, a character that no valid record holds.
 */
function fenceNames(code: string, { meta }: { meta?: boolean } = {}): string {
  // The paths of a meta-schema are for the developer to read.
  if (meta) return code;
  return code.replace(/(\w+)\.replace\(\/~\/g, "~0"\)\.replace\(\/\\\/\/g, "~1"\)/g, '"\\0" + $1 + "\\0"');
}

const isUnion = (keyword: string): boolean => keyword === 'anyOf' || keyword === 'oneOf';

const memberIn = (params: ErrorObject['params']): string | undefined =>
  params.missingProperty ?? params.additionalProperty ?? params.unevaluatedProperty;

/** What each form of a union asks of the value at `path`. It is empty if any form has refused only a part of that value. */
function alternativesIn(errors: readonly ErrorObject[], path: string): string[] {
  const isOfWhole = errors.every(
    (each) => each.instancePath === path && (memberIn(each.params) ?? each.propertyName) === undefined,
  );
  return isOfWhole
    ? errors.flatMap(({ keyword, schema }) => (isUnion(keyword) ? [] : keywordDetail(keyword, schema)))
    : [];
}

/** Ajv stops at the first fault, which is its last error. Any errors before that one are of the forms of a union. */
export function describeError(errors: readonly ErrorObject[]): InputError {
  const { instancePath, keyword, params, schema } = errors.at(-1) as ErrorObject;
  const names = Array.from(
    instancePath.matchAll(/\/(?:\0([^\0]*)\0|([^/]*))/g),
    ([, fenced, escaped = '']) => fenced ?? escaped.replaceAll('~1', '/').replaceAll('~0', '~'),
  );
  const member = memberIn(params);
  const detail =
    isUnion(keyword) && !params.passingSchemas
      ? unionDetail(alternativesIn(errors, instancePath), keyword)
      : keywordDetail(keyword, schema);
  return { pointer: pointerTo(...names, ...(member === undefined ? [] : [member])), rule: keyword, detail };
}
