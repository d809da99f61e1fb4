const NEEDS_NO_ESCAPE = /^[ !#-[\]-~]*$/;

/** Gives the same as `JSON.stringify`, but more quickly for a short text in ASCII. */
export const quoteString = (text: string): string => (NEEDS_NO_ESCAPE.test(text) ? `"${text}"` : JSON.stringify(text));
