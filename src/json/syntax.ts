// Each of these matches as much as could still become its token.
const SPACE = /[ \t\r\n]*/y;
const WORD = /t(?:r(?:ue?)?)?|f(?:a(?:l(?:se?)?)?)?|n(?:u(?:ll?)?)?/y;
const NUMBER = /-?(?:(?:0|[1-9]\d*)(?:(?:\.\d+)?[eE][+-]?\d*|\.\d*)?)?/y;
const PLAIN_TEXT = /[ !#-[\]-\uffff]*/y;
const ESCAPE = /\\(?:["\\/bfnrt]|u[\da-fA-F]{0,4})?/y;

/**
 * How many characters of `text` could be the start of a JSON text, which is where its first syntax error is.
 * `JSON.parse` cannot be asked: its messages differ between engines, and some give no position.
 */
export function findSyntaxError(text: string): number {
  let at = 0;

  function take(token: RegExp): string {
    token.lastIndex = at;
    const taken = token.exec(text)?.[0] ?? '';
    at += taken.length;
    return taken;
  }

  function takeMark(mark: string): boolean {
    take(SPACE);
    if (text[at] !== mark) return false;
    at++;
    return true;
  }

  function takeString(): boolean {
    if (!takeMark('"')) return false;
    for (take(PLAIN_TEXT); text[at] === '\\'; take(PLAIN_TEXT)) {
      const sequence = take(ESCAPE);
      if (sequence.length !== (sequence[1] === 'u' ? 6 : 2)) return false;
    }
    return text[at] === '"' && takeMark('"');
  }

  function takeScalar(): boolean {
    if (text[at] === '"') return takeString();
    return /^(?:true|false|null)$|\d$/.test(take(WORD) || take(NUMBER));
  }

  const closers: string[] = [];
  for (;;) {
    if (closers.at(-1) === '}' && !(takeString() && takeMark(':'))) return at;
    const closer = takeMark('[') ? ']' : takeMark('{') ? '}' : undefined;
    if (closer && !takeMark(closer)) {
      closers.push(closer);
      continue;
    }
    if (!closer && !takeScalar()) return at;
    while (closers.length > 0 && takeMark(closers.at(-1) as string)) closers.pop();
    take(SPACE);
    if (closers.length === 0 || !takeMark(',')) return at;
  }
}
