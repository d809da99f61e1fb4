import type { ErrorObject } from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020.js';
import ajvFormats from 'ajv-formats';
import { isObject } from '../internal/options.js';
import type { References } from './references.js';
import type { Report } from './rules.js';
import type { Spot } from './spot.js';

type Schema = Record<string, unknown>;

const HOLDS_SCHEMAS = /^(allOf|anyOf|oneOf|not|if|then|else|contains|propertyNames|items|\w+Items|\w+Properties)$/;
const HOLDS_NAMED_SCHEMAS = /^(properties|patternProperties|dependentSchemas|dependencies)$/;
const LEFT_OUT = /^(\$.*|id|definitions|discriminator|nullable|examples?|x-.*)$/;

// OpenAPI 3.0 patterns such as [\w-.] are not valid in Unicode mode, and \p{L} means nothing outside it.
const regExp = Object.assign((pattern: string) => new RegExp(pattern, /\\[pPu]\{/.test(pattern) ? 'u' : ''), {
  code: 'regExp',
});

/** Judges values by schemas of OpenAPI 3.0 and 3.1 and of drafts 4 to 2020-12, by rewriting them all as the last. */
export class Validator {
  private readonly ajv = new Ajv2020({ strict: false, logger: false, validateSchema: false, code: { regExp } });
  private readonly ids = new Map<unknown, string>();

  constructor(
    private readonly references: References,
    private readonly report: Report,
  ) {
    ajvFormats.default(this.ajv);
  }

  /** Reports a schema that cannot be compiled. */
  checkSchema(schema: Spot): void {
    this.use(schema, (id) => this.ajv.getSchema(id));
  }

  /** Says how a value fails a schema, if it does. */
  faultOf(schema: Spot, value: unknown): string | undefined {
    return this.use(schema, (id) => (this.ajv.validate(id, value) ? undefined : describe(this.ajv.errors ?? [])));
  }

  private use<T>(schema: Spot, action: (id: string) => T): T | undefined {
    try {
      return action(this.register(schema));
    } catch (error) {
      this.report('schema.invalid', schema, `cannot be used as a schema: ${(error as Error).message}`);
      return undefined;
    }
  }

  private register(schema: Spot): string {
    let id = this.ids.get(schema.value);
    if (!id) {
      id = `urn:schema:${this.ids.size}`;
      this.ids.set(schema.value, id);
      if (!isObject(schema.value) && typeof schema.value !== 'boolean') throw new Error('it is not an object');
      this.ajv.addSchema(this.rewrite(schema) as Schema, id);
    }
    return id;
  }

  private rewrite(spot: Spot): unknown {
    if (Array.isArray(spot.value)) return spot.children().map((each) => this.rewrite(each));
    if (!isObject(spot.value)) return spot.value;
    const schema: Schema = {};
    for (const member of spot.children()) {
      if (HOLDS_NAMED_SCHEMAS.test(member.key)) {
        schema[member.key] = Object.fromEntries(member.children().map((each) => [each.key, this.rewrite(each)]));
      } else if (!LEFT_OUT.test(member.key)) {
        schema[member.key] = HOLDS_SCHEMAS.test(member.key) ? this.rewrite(member) : member.value;
      }
    }
    const target = spot.get('$ref').exists && this.references.target(spot.get('$ref'));
    if (target) schema.$ref = this.register(target);
    modernise(schema);
    if (spot.get('discriminator').exists) discriminate(schema, spot);
    return spot.get('nullable').value === true ? { if: { type: 'null' }, else: schema } : schema;
  }
}

function modernise(schema: Schema): void {
  for (const [exclusive, bound] of Object.entries({ exclusiveMinimum: 'minimum', exclusiveMaximum: 'maximum' })) {
    if (typeof schema[exclusive] === 'boolean') schema[exclusive] = schema[exclusive] ? schema[bound] : undefined;
  }
  if (Array.isArray(schema.items)) Object.assign(schema, { prefixItems: schema.items, items: schema.additionalItems });
}

/** A discriminator chooses among branches that may well overlap, which `oneOf` alone would refuse. */
function discriminate(schema: Schema, spot: Spot): void {
  const branches = spot.first(['oneOf', 'anyOf']);
  const member = spot.get('discriminator').get('propertyName').text;
  if (!branches || !member) return;
  const mapping = spot.get('discriminator').get('mapping').children();
  const rewritten = schema[branches.key] as unknown[];
  delete schema[branches.key];
  schema.anyOf = branches.children().map((branch, index) => {
    const reference = branch.get('$ref').text;
    const names = mapping.filter(({ text }) => reference === text || reference?.endsWith(`/${text}`));
    const chosen = names.length > 0 ? { properties: { [member]: { enum: names.map(({ key }) => key) } } } : true;
    return { allOf: [chosen, rewritten[index]] };
  });
}

/** Of the errors of several branches, one that is not about a fixed value is likeliest from the branch that was meant. */
function describe(errors: readonly ErrorObject[]): string {
  const error = errors.find(({ keyword }) => !/^(const|enum|oneOf|anyOf|if)$/.test(keyword)) ?? errors[0];
  const member = error?.params.additionalProperty ?? error?.params.unevaluatedProperty;
  return `${error?.instancePath || 'the body'} ${error?.message}${member ? ` ("${member}")` : ''}`;
}
