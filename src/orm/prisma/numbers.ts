// Prisma sends an `ExactNumber` as the string that its `toJSON` gives. That is right for a BigInt, Decimal or String
// field, but a Float refuses a string, and in a Json field it should be a number. So this file follows the arguments of
// a query through the models, to the fields of those two types.
import type { PrismaInternals } from './internals.js';

type Members = Record<string, unknown>;

/** Maps the name of a field to the function that replaces an exact number in it, or that of a relation to its model. */
type Model = Map<string, Model | ((literal: string) => unknown)>;

const { rawJSON } = JSON as { rawJSON?(text: string): unknown };

/** The value of these operations on a relation is like the arguments of a query. The others hold fields directly. */
const TAKE_ARGUMENTS = ['createMany', 'connectOrCreate', 'upsert', 'updateMany'];

/** Gives a function that changes a query's arguments, which must be the copy that Prisma gives to an extension. */
export function exactNumberFitter(client: PrismaInternals): (model: string, args: unknown) => void {
  const { inlineSchema = '', parameterizationSchema } = client._engineConfig;
  // Prisma keeps the text of JSON only where it makes a parameter of it. In a list of Json, and in releases that have no
  // such parameters, it would round the number, so there the digits stay a string.
  const keepsJsonText = (field: string): boolean =>
    Boolean(rawJSON && parameterizationSchema) && !new RegExp(`\\b${field}\\s+Json\\s*\\[`).test(inlineSchema);

  const described = Object.entries(client._runtimeDataModel.models);
  const models = new Map<string, Model>(described.map(([name]) => [name, new Map()]));
  for (const [modelName, { fields }] of described) {
    for (const { name, type } of fields) {
      const isJsonText = type === 'Json' && keepsJsonText(name);
      const replace = type === 'Float' ? Number : isJsonText ? (literal: string) => new JsonNumber(literal) : String;
      models.get(modelName)?.set(name, models.get(type) ?? replace);
    }
  }
  return (name, args) => fitArguments(models.get(name) ?? new Map(), args);
}

function fitArguments(model: Model, args: unknown): void {
  for (const [, value] of membersOf(args)) fitFields(model, value);
}

function fitFields(model: Model, rows: unknown): void {
  for (const [name, value, row] of membersOf(rows)) {
    const field = model.get(name);
    if (typeof field === 'function') row[name] = replaceExact(value, field);
    else if (field) fitRelation(field, value);
    // A member that is not a field, such as AND or the name of a compound key, holds fields of the same model.
    else fitFields(model, value);
  }
}

function fitRelation(model: Model, operations: unknown): void {
  for (const [name, value] of membersOf(operations)) {
    const isUpdateWithData = name === 'update' && membersOf(value).every(([key]) => key === 'where' || key === 'data');
    if (isUpdateWithData || TAKE_ARGUMENTS.includes(name)) fitArguments(model, value);
    else fitFields(model, value);
  }
}

/** Gives the name, value and parent of each member whose value is an object, from an object or a list of objects. */
function membersOf(value: unknown, found: [string, unknown, Members][] = []): [string, unknown, Members][] {
  if (Array.isArray(value)) for (const item of value) membersOf(item, found);
  if (!isPlain(value)) return found;
  for (const name in value) if (typeof value[name] === 'object' && value[name]) found.push([name, value[name], value]);
  return found;
}

function replaceExact(value: unknown, replace: (literal: string) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => replaceExact(item, replace));
  if (!isPlain(value)) return value;
  // Prisma's copy of an `ExactNumber` is a plain object with these two members.
  if (typeof value.toJSON === 'function' && typeof value.literal === 'string') return replace(value.literal);
  for (const [name, member] of membersOf(value)) value[name] = replaceExact(member, replace);
  return value;
}

const isPlain = (value: unknown): value is Members =>
  typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;

/** Prints as a JSON number with every digit. */
class JsonNumber {
  constructor(private readonly literal: string) {}

  /** Prisma calls this without a key as it checks the arguments, and cannot take raw JSON yet. `JSON.stringify` gives one. */
  toJSON(key?: string): unknown {
    return key === undefined ? this : rawJSON?.(this.literal);
  }
}
