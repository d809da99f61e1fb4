import type { AuditOptions } from './options.js';

const MAX_QUOTE_LENGTH = 100;

/** Keeps the credentials out of messages, also where a server echoes them. */
export class Secrets {
  private readonly values: readonly string[];

  constructor({ headers, otherHeaders }: AuditOptions) {
    const whole = [headers, otherHeaders ?? {}].flatMap((each) => Object.values(each)).map((value) => value.trim());
    // A server may also echo only the token of "Bearer token", or one value of a cookie.
    const tokens = whole
      .flatMap((value) => value.split(/;\s*/))
      .map((part) => part.replace(/^[\w-]+( +|=(?=[^=]))/, ''));
    const forms = [...whole, ...tokens].flatMap((value) => [value, encodeURIComponent(value)]);
    this.values = forms.filter((value) => value !== '').sort((a, b) => b.length - a.length);
  }

  /** This ignores short values, which may be in any text by chance, and values in the URL, which are no secret. */
  appearIn(text: string, url: string): boolean {
    return this.values.some((value) => value.length >= 12 && text.includes(value) && !url.includes(value));
  }

  /** Quotes a value from the server for a message, shortened and with the credentials hidden. */
  quote(value: unknown): string {
    if (value === undefined || value === null) return 'none';
    if (typeof value === 'object') return Array.isArray(value) ? 'an array' : 'an object';
    const text = this.values.reduce((hidden, secret) => hidden.replaceAll(secret, '***'), String(value));
    if (typeof value !== 'string') return text;
    return JSON.stringify(text.length > MAX_QUOTE_LENGTH ? `${text.slice(0, MAX_QUOTE_LENGTH)}…` : text);
  }
}
