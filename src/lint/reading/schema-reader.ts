import type { FileNode } from './file-node.js';
import type { References } from './references.js';

/** Answers questions about a schema, through its `$ref`s, `allOf`s and branches. */
export class SchemaReader {
  constructor(private readonly references: References) {}

  /** Returns the schema and every schema that it is composed of. */
  parts(schema: FileNode): FileNode[] {
    return this.reach(schema, (part) => [...this.bases(part), ...branchesOf(part)]);
  }

  /** Returns the schemas that the parts give for one member of the object. */
  member(schema: FileNode, name: string): FileNode[] {
    return this.parts(schema)
      .map((part) => part.get('properties').get(name))
      .filter((member) => member.exists);
  }

  /** Returns the examples of the whole value. Those inside `allOf` are left out, since they may show only one part. */
  examples(schema: FileNode): FileNode[] {
    return this.reach(schema, (part) => [...this.referred(part), ...branchesOf(part)]).flatMap(examplesIn);
  }

  /** Returns the values in the schema's `const`, `enum` and examples. */
  shownValues(schema: FileNode): FileNode[] {
    return this.parts(schema).flatMap((part) => [...(fixedValues(part) ?? []), ...examplesIn(part)]);
  }

  /** Whether every value of the schema has the member. */
  requires(schema: FileNode, name: string, path: readonly unknown[] = []): boolean {
    if (path.includes(schema.value)) return false;
    const holds = (part: FileNode): boolean => this.requires(part, name, [...path, schema.value]);
    const branches = branchesOf(schema);
    const listed = schema.get('required').children();
    return (
      listed.some(({ value }) => value === name) ||
      this.bases(schema).some(holds) ||
      (branches.length > 0 && branches.every(holds))
    );
  }

  /** Returns the only values that the member `name`, or else the whole value, may have. It is empty if any will do. */
  allowed(schema: FileNode, name?: string): FileNode[] {
    return this.allowedValues(schema, name, []) ?? [];
  }

  private allowedValues(schema: FileNode, name: string | undefined, path: readonly unknown[]): FileNode[] | undefined {
    if (!schema.exists || path.includes(schema.value)) return undefined;
    const within = (part: FileNode): FileNode[] | undefined => this.allowedValues(part, name, [...path, schema.value]);
    const own = name ? this.allowedValues(schema.get('properties').get(name), undefined, []) : fixedValues(schema);
    const offered = [...branchesOf(schema).flatMap((branch) => within(branch) ?? []), ...mappedValues(schema, name)];
    // A response often narrows the list of a shared base, so only what every part allows is left.
    const limits = [own, offered.length > 0 ? offered : undefined, ...this.bases(schema).map(within)];
    const [first, ...others] = limits.filter((limit) => limit !== undefined);
    return first?.filter(({ value }) => others.every((limit) => limit.some((each) => each.value === value)));
  }

  private referred(schema: FileNode): FileNode[] {
    const target = schema.get('$ref').exists && this.references.target(schema.get('$ref'));
    return target ? [target] : [];
  }

  private bases(schema: FileNode): FileNode[] {
    return [...this.referred(schema), ...schema.get('allOf').children()];
  }

  private reach(start: FileNode, next: (schema: FileNode) => FileNode[]): FileNode[] {
    const found = new Map([[start.value, start]]);
    for (const schema of found.values()) {
      for (const each of next(schema)) if (!found.has(each.value)) found.set(each.value, each);
    }
    return [...found.values()];
  }
}

const branchesOf = (schema: FileNode): FileNode[] => [
  ...schema.get('oneOf').children(),
  ...schema.get('anyOf').children(),
];

function examplesIn(schema: FileNode): FileNode[] {
  const listed = Array.isArray(schema.get('examples').value) ? schema.get('examples').children() : [];
  return [schema.get('example'), ...listed].filter((example) => example.exists);
}

function fixedValues(schema: FileNode): FileNode[] | undefined {
  if (schema.get('const').exists) return [schema.get('const')];
  return schema.get('enum').exists ? schema.get('enum').children() : undefined;
}

function mappedValues(schema: FileNode, name: string | undefined): FileNode[] {
  const discriminator = schema.get('discriminator');
  if (!name || discriminator.get('propertyName').text !== name) return [];
  const mapping = discriminator.get('mapping').children();
  return mapping.map((entry) => entry.withValue(entry.key));
}
