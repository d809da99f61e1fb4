import type { References } from './references.js';
import type { Spot } from './spot.js';

/** Answers questions about a schema, through its `$ref`s, `allOf`s and branches. */
export class SchemaReader {
  constructor(private readonly references: References) {}

  /** A schema and all that it is composed of. */
  parts(schema: Spot): Spot[] {
    return this.reach(schema, (part) => [...this.bases(part), ...branchesOf(part)]);
  }

  /** The schemas given for one member of the object. */
  member(schema: Spot, name: string): Spot[] {
    return this.parts(schema)
      .map((part) => part.get('properties').get(name))
      .filter((member) => member.exists);
  }

  /** Examples of the whole value. Those of an `allOf` part may show that part alone. */
  examples(schema: Spot): Spot[] {
    return this.reach(schema, (part) => [...this.referred(part), ...branchesOf(part)]).flatMap(examplesIn);
  }

  /** The values that a schema names or shows. */
  shownValues(schema: Spot): Spot[] {
    return this.parts(schema).flatMap((part) => [...(fixedValues(part) ?? []), ...examplesIn(part)]);
  }

  /** Whether every value of the schema has the member. */
  requires(schema: Spot, name: string, path: readonly unknown[] = []): boolean {
    if (path.includes(schema.value)) return false;
    const holds = (part: Spot): boolean => this.requires(part, name, [...path, schema.value]);
    const branches = branchesOf(schema);
    const listed = schema.get('required').children();
    return (
      listed.some(({ value }) => value === name) ||
      this.bases(schema).some(holds) ||
      (branches.length > 0 && branches.every(holds))
    );
  }

  /** The values to which the schema confines a member, or itself without a `name`. Empty where it is left open. */
  allowed(schema: Spot, name?: string): Spot[] {
    return this.confine(schema, name, []) ?? [];
  }

  private confine(schema: Spot, name: string | undefined, path: readonly unknown[]): Spot[] | undefined {
    if (!schema.exists || path.includes(schema.value)) return undefined;
    const within = (part: Spot): Spot[] | undefined => this.confine(part, name, [...path, schema.value]);
    const own = name ? this.confine(schema.get('properties').get(name), undefined, []) : fixedValues(schema);
    const offered = [...branchesOf(schema).flatMap((branch) => within(branch) ?? []), ...mappedValues(schema, name)];
    // A response often narrows the list of a shared base, so only what every part allows is left.
    const limits = [own, offered.length > 0 ? offered : undefined, ...this.bases(schema).map(within)];
    const [first, ...others] = limits.filter((limit) => limit !== undefined);
    return first?.filter(({ value }) => others.every((limit) => limit.some((each) => each.value === value)));
  }

  private referred(schema: Spot): Spot[] {
    const target = schema.get('$ref').exists && this.references.target(schema.get('$ref'));
    return target ? [target] : [];
  }

  private bases(schema: Spot): Spot[] {
    return [...this.referred(schema), ...schema.get('allOf').children()];
  }

  private reach(start: Spot, next: (schema: Spot) => Spot[]): Spot[] {
    const found = new Map([[start.value, start]]);
    for (const schema of found.values()) {
      for (const each of next(schema)) if (!found.has(each.value)) found.set(each.value, each);
    }
    return [...found.values()];
  }
}

const branchesOf = (schema: Spot): Spot[] => [...schema.get('oneOf').children(), ...schema.get('anyOf').children()];

function examplesIn(schema: Spot): Spot[] {
  const listed = Array.isArray(schema.get('examples').value) ? schema.get('examples').children() : [];
  return [schema.get('example'), ...listed].filter((example) => example.exists);
}

function fixedValues(schema: Spot): Spot[] | undefined {
  if (schema.get('const').exists) return [schema.get('const')];
  return schema.get('enum').exists ? schema.get('enum').children() : undefined;
}

function mappedValues(schema: Spot, name: string | undefined): Spot[] {
  const discriminator = schema.get('discriminator');
  if (!name || discriminator.get('propertyName').text !== name) return [];
  const mapping = discriminator.get('mapping').children();
  return mapping.map((entry) => entry.withValue(entry.key));
}
