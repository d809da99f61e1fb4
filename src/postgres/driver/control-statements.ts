// Finds BEGIN, COMMIT, ROLLBACK and their kin in the SQL of a target, without being misled by comments and strings.

/** What a query does to the transaction that it runs in. A `forbidden` query can be neither sent nor skipped. */
export type Control = 'begin' | 'commit' | 'rollback' | 'rollback_to' | 'forbidden';

const WORDS_NEEDED = 8;
const STARTS_AS_DATA_QUERY = /^\s*(select|insert|update|delete|with)\s/i;
const MAY_HOLD_CONTROL = /\b(begin|start|commit|end|rollback|abort|prepare)\b/i;

// The lexical rules of the PostgreSQL manual, §4.1: comments, strings, quoted names, dollar quotes, words.
const TOKEN =
  /--[^\n\r]*|\/\*|[eE]'[^'\\]*(?:(?:\\.|'')[^'\\]*)*'|'[^']*'|"[^"]*"|\$(?:[A-Za-z_\u0080-\uffff][\w\u0080-\uffff]*)?\$|[A-Za-z_\u0080-\uffff][\w$\u0080-\uffff]*|;/gs;

/** Control among several statements is `forbidden`, since it cannot be skipped without the others. */
export function controlIn(sql: string): Control | undefined {
  // This spares a long INSERT the search for a word.
  if (STARTS_AS_DATA_QUERY.test(sql) && !sql.includes(';')) return undefined;
  if (!MAY_HOLD_CONTROL.test(sql)) return undefined;
  const controls = leadingWords(sql).map(controlOf);
  if (controls.length === 1 || controls.every((control) => control === undefined)) return controls[0];
  return controls.every((control) => control === undefined || control === 'rollback_to') ? 'rollback_to' : 'forbidden';
}

/** Whether a query starts with COPY, which may stand behind a comment. */
export const isCopy = (sql: string): boolean => /\bcopy\b/i.test(sql) && /^copy\b/.test(leadingWords(sql)[0] ?? '');

function controlOf(words: string): Control | undefined {
  if (/^rollback( work| transaction)? to\b/.test(words)) return 'rollback_to';
  if (/^((commit|rollback) prepared|prepare transaction$)/.test(words)) return 'forbidden';
  if (/^(rollback|abort)( |$)/.test(words)) return 'rollback';
  if (/^(commit|end)( |$)/.test(words)) return 'commit';
  if (!/^(begin|start transaction)( |$)/.test(words)) return undefined;
  // The open transaction cannot give a stricter isolation level, and must not pretend to.
  return /serializable|repeatable/.test(words) ? 'forbidden' : 'begin';
}

/** Gives the first words of each statement, in lower case. */
function leadingWords(sql: string): string[] {
  const statements: string[][] = [[]];
  const lastSemicolon = sql.lastIndexOf(';');
  TOKEN.lastIndex = 0;
  for (let match = TOKEN.exec(sql); match; match = TOKEN.exec(sql)) {
    const [token] = match;
    const words = statements.at(-1) as string[];
    if (token === ';') statements.push([]);
    else if (token === '/*') TOKEN.lastIndex = endOfComment(sql, TOKEN.lastIndex);
    else if (token.startsWith('$')) TOKEN.lastIndex = endOf(sql, token, TOKEN.lastIndex);
    else if (words.length < WORDS_NEEDED && !/^(--|[eE]?'|")/.test(token)) words.push(token.toLowerCase());
    else if (words.length >= WORDS_NEEDED && match.index > lastSemicolon) break;
  }
  return statements.filter((words) => words.length > 0).map((words) => words.join(' '));
}

function endOf(sql: string, closer: string, from: number): number {
  const at = sql.indexOf(closer, from);
  return at < 0 ? sql.length : at + closer.length;
}

/** A block comment may hold others, so the first closing mark need not be its end. */
function endOfComment(sql: string, from: number): number {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = from;
  for (let depth = 1; depth > 0; ) {
    const mark = marks.exec(sql);
    if (!mark) return sql.length;
    depth += mark[0] === '/*' ? 1 : -1;
  }
  return marks.lastIndex;
}
