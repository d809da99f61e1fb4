/** What a JSON value is. The order matters, since kinds are compared with `<` and `>`. */
export enum Kind {
  Null = 0,
  False = 1,
  True = 2,
  Number = 3,
  /** A string without escapes, so that the bytes between its quotes are its UTF-8. */
  String = 4,
  EscapedString = 5,
  Object = 6,
  Array = 7,
}

/** What else the reader has learnt of a value. These bits share one integer with its `Kind`. */
export enum Flag {
  KindBits = 7,
  /** A string with bytes above 127. */
  NonAscii = 8,
  Fraction = 16,
  Exponent = 32,
  /** A number that a double might change, since it has an exponent or more than 15 characters. */
  Long = 64,
  /** A string that holds U+0000. */
  Nul = 128,
  UnpairedSurrogate = 256,
  /** A number past the limits on length and exponent. */
  TooLarge = 512,
}
