import type { ErrorObject } from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020.js';
import ajvFormats from 'ajv-formats';
import { isObject } from '../../internal/options.js';
import type { Report } from '../rules.js';
import type { FileNode } from './file-node.js';
import type { References } from './references.js';

type Schema = Record<string, unknown>;

const HOLDS_SCHEMAS = /^(allOf|anyOf|oneOf|not|if|then|else|contains|propertyNames|items|\w+Items|\w+Properties)$/;
const HOLDS_NAMED_SCHEMAS = /^(properties|patternProperties|dependentSchemas|dependencies)$/;
const LEFT_OUT = /^(\$.*|id|definitions|discriminator|nullable|examples?|x-.*)$/;

// OpenAPI 3.0 patterns such as [\w-.] are not valid in Unicode mode, and \p{L} means nothing outside it.
const regExp = Object.assign((pattern: string) => new RegExp(pattern, /\\[pPu]\{/.test(pattern) ? 'u' : ''), {
  code: 'regExp',
});

/** Validates values against schemas of OpenAPI 3.0 and 3.1 and of drafts 4 to 2020-12, which it rewrites as 2020-12. */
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
  checkSchema(schema: FileNode): void {
    this.use(schema, (id) => this.ajv.getSchema(id));
  }

  /** Says how a value fails a schema, if it does. */
  faultOf(schema: FileNode, value: unknown): string | undefined {
    return this.use(schema, (id) => (this.ajv.validate(id, value) ? undefined : describe(this.ajv.errors ?? [])));
  }

  private use<T>(schema: FileNode, action: (id: string) => T): T | undefined {
    try {
      return action(this.register(schema));
    } catch (error) {
      this.report('schema.invalid', schema, `cannot be used as a schema: ${(error as Error).message}`);
      return undefined;
    }
  }

  private register(schema: FileNode): string {
    let id = this.ids.get(schema.value);
    if (!id) {
      id = `urn:schema:${this.ids.size}`;
      this.ids.set(schema.value, id);
      if (!isObject(schema.value) && typeof schema.value !== 'boolean') throw new Error('it is not an object');
      this.ajv.addSchema(this.rewrite(schema) as Schema, id);
    }
    return id;
  }

  private rewrite(node: FileNode): unknown {
    if (Array.isArray(node.value)) return node.children().map((each) => this.rewrite(each));
    if (!isObject(node.value)) return node.value;
    const schema: Schema = {};
    for (const member of node.children()) {
      if (HOLDS_NAMED_SCHEMAS.test(member.key)) {
        schema[member.key] = Object.fromEntries(member.children().map((each) => [each.key, this.rewrite(each)]));
      } else if (!LEFT_OUT.test(member.key)) {
        schema[member.key] = HOLDS_SCHEMAS.test(member.key) ? this.rewrite(member) : member.value;
      }
    }
    const target = node.get('$ref').exists && this.references.target(node.get('$ref'));
    if (target) schema.$ref = this.register(target);
    modernise(schema);
    if (node.get('discriminator').exists) discriminate(schema, node);
    return node.get('nullable').value === true ? { if: { type: 'null' }, else: schema } : schema;
  }
}

function modernise(schema: Schema): void {
  for (const [exclusive, bound] of Object.entries({ exclusiveMinimum: 'minimum', exclusiveMaximum: 'maximum' })) {
    if (typeof schema[exclusive] === 'boolean') schema[exclusive] = schema[exclusive] ? schema[bound] : undefined;
  }
  if (Array.isArray(schema.items)) Object.assign(schema, { prefixItems: schema.items, items: schema.additionalItems });
}

/** A discriminator chooses among branches that may well overlap, which `oneOf` alone would refuse. */
function discriminate(schema: Schema, node: FileNode): void {
  const branches = node.first(['oneOf', 'anyOf']);
  const member = node.get('discriminator').get('propertyName').text;
  if (!branches || !member) return;
  const mapping = node.get('discriminator').get('mapping').children();
  const rewritten = schema[branches.key] as unknown[];
  delete schema[branches.key];
  schema.anyOf = branches.children().map((branch, index) => {
    const reference = branch.get('$ref').text;
    const names = mapping.filter(({ text }) => reference === text || reference?.endsWith(`/${text}`));
    const chosen = names.length > 0 ? { properties: { [member]: { enum: names.map(({ key }) => key) } } } : true;
    return { allOf: [chosen, rewritten[index]] };
  });
}

/** Prefers an error that is not about a fixed value: such errors mostly come from branches that were not meant. */
function describe(errors: readonly ErrorObject[]): string {
  const error = errors.find(({ keyword }) => !/^(const|enum|oneOf|anyOf|if)$/.test(keyword)) ?? errors[0];
  const member = error?.params.additionalProperty ?? error?.params.unevaluatedProperty;
  return `${error?.instancePath || 'the body'} ${error?.message}${member ? ` ("${member}")` : ''}`;
}
