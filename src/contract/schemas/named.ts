export type Schema = Readonly<Record<string, unknown>>;
export type Reference = { readonly $ref: string };

/** The named schemas of one document. Each is added when it is first referred to, so that none is unused. */
export class NamedSchemas {
  private readonly names = new Map<unknown, string>();

  /** `prefix` is the pointer to where the document keeps them. Several APIs share `byName`, each under its `label`. */
  constructor(
    private readonly prefix: string,
    private readonly label = '',
    readonly byName = new Map<string, Schema>(),
  ) {}

  /** `identity` tells apart schemas that want the same name. The later ones get a number. */
  refer(wanted: string, build: () => Schema, identity: unknown = wanted): Reference {
    let name = this.names.get(identity);
    if (name === undefined) {
      name = this.label + wanted;
      for (let count = 2; this.byName.has(name); count++) name = `${this.label}${wanted}${count}`;
      // The name is taken before the schema is built, since a schema may refer to itself.
      this.names.set(identity, name);
      this.byName.set(name, {});
      this.byName.set(name, build());
    }
    return { $ref: this.prefix + name };
  }
}

/** A name that code generators can use for a type. */
export function pascalCase(text: string): string {
  const words = text.match(/[a-z\d]+/gi) ?? [];
  return words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join('');
}

/** An object in a response. It allows unknown members, since a later release may add some (RFC 9457 §3.2). */
export function openObject(required: Record<string, Schema>, optional: Record<string, Schema> = {}): Schema {
  return { type: 'object', required: Object.keys(required), properties: { ...required, ...optional } };
}
