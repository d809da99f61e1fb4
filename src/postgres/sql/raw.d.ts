/** An import that ends in `.sql?raw` gives the text of that file. tsup embeds it in the build, and vitest reads it. */
declare module '*.sql?raw' {
  const text: string;
  export default text;
}
