/**
 * Gives the wait after a failed attempt. Its ceiling doubles each time, and the wait is a random 50% to 100% of that.
 */
export function backoffMs(attempt: number, firstMs: number, longestMs: number): number {
  const ceiling = Math.min(longestMs, firstMs * 2 ** Math.min(attempt - 1, 40));
  return (ceiling * (1 + Math.random())) / 2;
}
