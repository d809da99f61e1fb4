// What a Standard Schema says of its input without being run. Zod and ArkType give that as a JSON Schema. A schema of
// Valibot is itself a plain description, with other names for the same things.

export type Shape =
  | {
      readonly type?: unknown;
      readonly anyOf?: readonly Shape[];
      readonly properties?: Readonly<Record<string, Shape>>;
      readonly prefixItems?: readonly Shape[];
      readonly items?: Shape;
      readonly wrapped?: Shape;
      readonly entries?: Readonly<Record<string, Shape>>;
      readonly item?: Shape;
    }
  | undefined;

/** The one type other than null that the shape allows, if it names one. */
export const typeOf = (shape: Shape): unknown => withoutNull(shape)?.type;

/** The shape of the member or item `name` of `container`, which has the given shape. */
export function shapeWithin(shape: Shape, container: object, name: string): Shape {
  const outer = withoutNull(shape);
  if (Array.isArray(container)) return outer?.prefixItems?.[Number(name)] ?? outer?.item ?? outer?.items;
  return (outer?.properties ?? outer?.entries)?.[name];
}

function withoutNull(shape: Shape): Shape {
  if (shape?.wrapped) return withoutNull(shape.wrapped);
  const others = shape?.anyOf?.filter((each) => each?.type !== 'null');
  return others?.length === 1 ? withoutNull(others[0]) : shape;
}
