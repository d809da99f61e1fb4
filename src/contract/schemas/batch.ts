import { jsonSchemaOf } from '../../records/standard-schema/step.js';
import type { RecordId } from '../../records/types.js';
import type { DescribedApi } from '../described-api.js';
import { embedSchema } from '../json-schema/embed.js';
import type { NamedSchemas, Reference, Schema } from './named.js';

const CONTROLS = '\\x00-\\x1f\\x7f-\\x9f';

// The pattern leaves Unicode categories to the description, since the validators of many languages cannot read \p.
const idRules: Schema = {
  description:
    'It has no white space at either end, and no character of the Unicode categories Cc, Cf, Zl or Zp, ' +
    'since it becomes a line of the response.',
  minLength: 1,
  maxLength: 256,
  pattern: `^[^\\s${CONTROLS}]([^${CONTROLS}]*[^\\s${CONTROLS}])?$`,
};

const RECORD_RULES =
  'No two top-level names are equal in upper case. At any depth there is no U+0000, unpaired surrogate, ' +
  '`__proto__` or `constructor.prototype`, and no number of over 1,000 characters or with an exponent beyond ±1,000.';

export function batch(api: DescribedApi, named: NamedSchemas): Reference {
  return named.refer('Batch', () => ({
    description: 'Records that are stored together or not at all.',
    type: 'array',
    maxItems: api.settings.maxBatchRecords,
    items: record(api, named),
  }));
}

export function record({ settings: { schema, recordId } }: DescribedApi, named: NamedSchemas): Reference {
  return named.refer('EtlRecord', () => {
    const identified = { type: 'object', ...idMember(recordId) };
    // Generated types allow further members only where the schema says so.
    const open = { ...identified, additionalProperties: true };
    const described = schema && jsonSchemaOf(schema);
    if (!described) return { description: RECORD_RULES, ...open };
    const allOf = ['required' in identified ? identified : open, embedSchema(described, named)];
    return { description: RECORD_RULES, allOf };
  });
}

function idMember(recordId: RecordId | undefined): Schema {
  if (typeof recordId === 'function' || recordId === false) return {};
  const name = recordId ?? 'id';
  const type = recordId === undefined ? 'string' : ['string', 'number'];
  return { required: [name], properties: { [name]: { type, ...idRules } } };
}
