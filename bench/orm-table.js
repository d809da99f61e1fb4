// The table that the ORMs write, with a column for each member of an order.
const TYPES = {
  text: 'id email status sku description currency city coupon note',
  int: 'customer_id quantity',
  float8: 'unit_price discount latitude longitude',
  timestamptz: 'placed_at shipped_at',
};
const PRISMA_TYPES = { text: 'String?', int: 'Int?', float8: 'Float?', timestamptz: 'DateTime? @db.Timestamptz' };

export const COLUMNS = Object.fromEntries(
  Object.entries(TYPES).flatMap(([type, names]) => names.split(' ').map((name) => [name, type])),
);
const declare = (print) => Object.entries(COLUMNS).map(([name, type]) => `${name} ${print(type, name)}`);

/** It has no primary key, since every request carries the same ids. */
export const CREATE_TABLE = `CREATE TABLE orm_orders (${declare((type) => type)})`;

export const PRISMA_SCHEMA = `
generator client {
  provider = "prisma-client-js"
  output   = "client"
}
datasource db {
  provider = "postgresql"
}
model Order {
  ${declare((type, name) => (name === 'id' ? 'String @id' : PRISMA_TYPES[type])).join('\n  ')}
  @@map("orm_orders")
}
`;
