// Puts the simplest CHECK constraints into words: bounds on a number or on the length of a text, and lists of labels. It
// reads the condition as PostgreSQL prints it, such as `((price >= (0)::numeric) AND (price < (100)::numeric))`. No SQL may
// reach a client, so a condition of any other form gets no words.
import { keywordDetail } from '../../records/schema-details.js';

const LITERAL = /'((?:[^']|'')*)'/g;
const CAST = /::(?:character varying|double precision|[a-z]+)(?:\[\])?/g;
/** A condition without its casts and brackets, in which `$1` stands for the second literal. */
const COMPARISON = /^(?:(length|char_length) )?(?:\w+|"[^"]+") ([<>]=?) (?:([\d.]+)|\$(\d+))$/;
const ONE_OF = /^(?:\w+|"[^"]+") = ANY ARRAY ((?:\$\d+|[\d.]+)(?: ?, (?:\$\d+|[\d.]+))*)$/;

const BOUNDS: Record<string, string> = {
  '>=': 'minimum',
  '<=': 'maximum',
  '>': 'exclusiveMinimum',
  '<': 'exclusiveMaximum',
};

/** `condition` must read just one column. */
export function checkWords(condition: string): string | undefined {
  const literals: string[] = [];
  const bare = condition
    .replace(LITERAL, (_, text: string) => `$${literals.push(text.replaceAll("''", "'")) - 1}`)
    .replace(CAST, '')
    .replace(/[()[\]\s]+/g, ' ');
  const words = bare.split(' AND ').map((term) => termWords(term.trim(), literals));
  return words.includes(undefined) ? undefined : words.join(' and ');
}

function termWords(term: string, literals: readonly string[]): string | undefined {
  const toLabel = (text: string): unknown => (text[0] === '$' ? literals[Number(text.slice(1))] : Number(text));
  const labels = ONE_OF.exec(term)?.[1]?.split(/ ?, /);
  if (labels) return keywordDetail('enum', labels.map(toLabel));

  const [, length, operator = '', number, literal] = COMPARISON.exec(term) ?? [];
  // PostgreSQL quotes a number that is negative or large.
  const limit = number ?? literals[Number(literal)] ?? '';
  if (!/^-?[\d.]+$/.test(limit)) return undefined;
  if (!length) return keywordDetail(BOUNDS[operator] as string, limit);
  const inclusive = Number(limit) + (operator === '>' ? 1 : operator === '<' ? -1 : 0);
  return keywordDetail(operator.startsWith('>') ? 'minLength' : 'maxLength', inclusive);
}
