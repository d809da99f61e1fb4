// Each pattern needs syntax that ordinary sentences do not have, because false alarms make people turn the lint off.
// Repetitions are bounded, because the audit runs them on what a server sends.

const SOURCE_FILE = String.raw`\.(?:[cm]?[jt]sx?|java|kt|scala|groovy|cs|py|rb|php|go|rs|exs?|cpp|cc|c)`;

export const STACK_TRACE: readonly RegExp[] = [
  // JavaScript, and others that name a file and a line after "at"
  new RegExp(String.raw`\bat [^\n]{0,200}?${SOURCE_FILE}:(?:line )?\d`),
  /\bat [^\n]{0,200}?(?:node:[\w/]{1,100}|<anonymous>):\d/,
  /\bat [\w$.<> ]{1,200}\([^\s()]{0,200}[\\/][^\s()]{1,200}:\d+:\d+\)/,
  // The JVM and .NET
  /\bat [\w$/]{1,100}(?:\.[\w$<>`]{1,100}){1,20}\((?:Native Method|Unknown ParsedFile)\)/,
  /^ {2,8}at \w{1,100}(?:\.[\w<>`]{1,100}){2,20}\(/m,
  /\b(?:[a-z][a-z\d]{0,30}\.){2,12}[A-Z]\w{0,80}(?:Exception|Error)\b|\bSystem\.[\w.]{0,100}Exception\b/,
  // Python, Ruby, PHP, Go and Rust
  /Traceback \(most recent call last\)|File "[^"\n]{1,300}", line \d+, in |File "[^"\n]{1,300}\.py", line \d/,
  /\.rb:\d+:in [`']/,
  /\.php\(\d+\): |\.php(?: on line |:)\d/,
  /\bgoroutine \d+ \[|\.go:\d+ \+0x|\bpanicked at /,
];

const NAME = String.raw`[\w."\x60[\]]{1,100}`;
const TABLE = String.raw`(?!(?:the|an?|your|our|this|that|these|those|THE|AN?|YOUR|THIS)\s)${NAME}`;
const COLUMN = String.raw`[\w."\x60[\]*()]{1,100}(?:\s{1,9}(?:as|AS)\s${NAME})?`;
const COLUMNS = String.raw`(?:(?:distinct|DISTINCT|TOP \d+)\s)?${COLUMN}(?:,\s{0,40}${COLUMN}){0,100}`;
const CONDITION = String.raw`where\s\(?${NAME}\s?(?:[=<>]|!=|in\s?\(|like\s'|is\s(?:not\s)?null)`;

/** In these patterns a space stands for any white space between words. */
const statement = (source: string, flags = ''): RegExp => new RegExp(source.replace(/ (?!\\d)/g, '\\s{1,40}'), flags);

export const SQL: readonly RegExp[] = [
  statement(String.raw`\bSELECT ${COLUMNS} FROM ${TABLE}`),
  statement(String.raw`\bSELECT [^;]{1,500}? FROM [^;]{1,300}? WHERE ${NAME}\s?[=<>]`),
  statement(String.raw`\bselect (?:\*|count\(\S{1,100}\)) from ${TABLE}`, 'i'),
  statement(
    String.raw`\bselect (?=[^\s,]{0,100}(?:[,_]|\.\w))${COLUMNS} from ${TABLE}(?:\s{0,9}(?:$|[;"')\]])| (?:\w+ )?(?:join|order by|limit)\b)`,
  ),
  statement(String.raw`\b(?:select ${COLUMNS}|delete) from ${TABLE}(?: \w{1,30})? ${CONDITION}`, 'i'),
  statement(String.raw`\binsert into ${NAME}\s?(?:\([^()]{1,1000}\)\s{0,40}(?:values|select)\b|values\s?\()`, 'i'),
  statement(String.raw`\bupdate ${NAME} set ${NAME}\s?=`, 'i'),
  statement(String.raw`\b(?:INSERT INTO|DELETE FROM|MERGE INTO|(?:CREATE|ALTER|DROP|TRUNCATE) TABLE) ${TABLE}`),
  // The errors of PostgreSQL, MySQL, SQLite, Oracle and SQL Server name tables and quote statements.
  /violates (?:unique|foreign key|not-null|check) constraint|syntax error at or near|relation "[^"]{1,200}" does not exist/,
  /\bSQLSTATE\b|error in your SQL syntax|(?:UNIQUE|NOT NULL|FOREIGN KEY) constraint failed|\bORA-\d{5}|Incorrect syntax near/,
];

export const CONNECTION_STRING: readonly RegExp[] = [
  /\b(?:postgres(?:ql)?|mysql|mariadb|mongodb|rediss?|amqps?|mssql|sqlserver|sqlite|oracle|clickhouse|nats|kafka|ldaps?)(?:\+\w{1,20})?:\/\/\S/i,
  /\b(?:jdbc|r2dbc):\w{1,20}:\S/i,
  // Any URL with a password
  /:\/\/[^\s/:@]{0,100}:[^\s/@]{1,200}@\w/,
  // ADO.NET, ODBC and libpq
  /\b(?:server|data source|host|endpoint|accountname)=[^;\n]{1,200};[^\n]{0,300}?\b(?:database|initial catalog|user id|uid|password|pwd|\w{0,20}key)=/i,
  /\bhost=\S{1,200} [^\n]{0,300}?\b(?:dbname|password|user)=|\bdbname=\S{1,200} \w{1,20}=/,
];
