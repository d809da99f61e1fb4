/** Exponential backoff, with its upper half left to chance. */
export function backoffMs(attempt: number, firstMs: number, longestMs: number): number {
  const ceiling = Math.min(longestMs, firstMs * 2 ** Math.min(attempt - 1, 40));
  return (ceiling * (1 + Math.random())) / 2;
}
