/**
 * Tries items in order, and names each that fails alone. The number tried at once halves after a failure and doubles
 * after a success, so a few bad items cost a few tries each, and a batch of nothing else costs one try for each.
 */
export async function search<Item>(
  items: readonly Item[],
  attempt: (some: Item[]) => Promise<Error | undefined>,
  /** Gives whether to go on. */
  onFailure: (item: Item, error: Error) => boolean | Promise<boolean>,
  firstSize = items.length,
): Promise<void> {
  let size = firstSize;
  for (let at = 0; at < items.length; ) {
    const some = items.slice(at, at + size);
    const error = await attempt(some);
    size = error ? Math.ceil(some.length / 2) : 2 * some.length;
    if (error && some.length > 1) continue;
    if (error && !(await onFailure(some[0] as Item, error))) return;
    at += some.length;
  }
}
