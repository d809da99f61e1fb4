export { ExactNumber, type JsonNumber, type JsonObject, type JsonValue } from './exact-number.js';
export { type JsonLimits, parseJsonArray } from './parse.js';
export { stringify } from './stringify.js';
