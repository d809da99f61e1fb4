export const EXIT_FAILED = 1;
export const EXIT_MISUSE = 2;
/** A load ran to its end, and set some records aside. */
export const EXIT_REJECTED = 3;

/** Escapes what could move the cursor, forge a line or hide text, in words that come from a file or a server. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}
