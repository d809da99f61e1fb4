/** The file cannot be loaded as it is. The message tells the user where and why. */
export class BadFile extends Error {
  override readonly name: string = 'BadFile';
}

export const NOT_UTF8 = "is not UTF-8. Name the file's encoding, such as --encoding windows-1252";
