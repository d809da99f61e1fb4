/** The file cannot be loaded as it is. The message tells the user where and why. */
export class BadFile extends Error {
  override readonly name: string = 'BadFile';
}
