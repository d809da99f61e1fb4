// Zod's own `validate` starts an async refinement twice and abandons the first, whose failure would end the process. So a
// schema of Zod is run either as async throughout, or, nearly four times as fast, as sync if no part of it can be async.

interface Parsed<Issue> {
  readonly data?: unknown;
  readonly error?: { readonly issues: readonly Issue[] };
}

export interface ZodSchema<Issue> {
  safeParse(value: unknown): Parsed<Issue>;
  safeParseAsync(value: unknown): Promise<Parsed<Issue>>;
}

/** What Zod 4 tells the authors of libraries about a schema or a check. */
interface Described {
  readonly _zod?: { readonly def: Readonly<Record<string, unknown>> };
}

/** The types and checks that await no function of the host. Whatever is not listed counts as async. */
const SYNC_KINDS = new Set(
  `string number boolean bigint date null undefined any unknown never void nan literal enum template_literal object array
  tuple record union intersection optional nullable default prefault nonoptional readonly catch pipe less_than greater_than
  multiple_of number_format bigint_format min_length max_length length_equals string_format overwrite`.split(/\s+/),
);

/** The members of a definition that hold a schema or a check, or a list of them. */
const PARTS = 'catchall element items rest keyType valueType options left right innerType in out checks'.split(' ');

export function isAlwaysSync(schema: object, seen = new Set<object>()): boolean {
  if (seen.has(schema)) return true;
  seen.add(schema);
  const def = (schema as Described)._zod?.def;
  // A codec is a pipe with a `transform`.
  if (!def || !SYNC_KINDS.has((def.type ?? def.check) as string) || def.transform) return false;
  const parts = [...PARTS.flatMap((name) => def[name] ?? []), ...Object.values(def.shape ?? {})];
  return parts.every((part) => isAlwaysSync(part, seen));
}
