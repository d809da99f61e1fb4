/** The file cannot be loaded as it is. */
export class BadFile extends Error {
  override readonly name: string = 'BadFile';
}
