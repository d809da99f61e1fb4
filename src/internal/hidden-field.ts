/** Keeps a value for each of some objects, for as long as the object lives. */
export interface HiddenField<Value> {
  get(object: unknown): Value | undefined;
  set(object: object, value: Value): void;
}

/** A subclass adds its private fields to the object that this constructor returns. */
class Adopted {
  constructor(object: object) {
    // biome-ignore lint/correctness/noConstructorReturn: this is the class's whole purpose
    return object;
  }
}

/**
 * Does the job of a WeakMap for objects that live only as long as a request, with less work for the garbage collector. The value
 * is a private field of the object, and so is just as hidden: a copy of the object or a Proxy around it does not have it.
 */
export function hiddenField<Value>(): HiddenField<Value> {
  return class Field extends Adopted {
    #value: Value | undefined;

    static get(object: unknown): Value | undefined {
      return #value in Object(object) ? (object as Field).#value : undefined;
    }

    static set(object: object, value: Value): void {
      (#value in object ? object : new Field(object)).#value = value;
    }
  };
}
