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
 * Does the job of a WeakMap for objects that live only as long as a request. V8 would keep each value of a WeakMap until a full
 * garbage collection. A private field dies with its object, and is just as hidden: no copy, heir or Proxy of the object has it.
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
