-- What `prisma migrate` would make of schema.prisma.
CREATE TABLE IF NOT EXISTS shop_orders (id text PRIMARY KEY, customer text NOT NULL);
CREATE TABLE IF NOT EXISTS shop_line_items (
  id serial PRIMARY KEY,
  order_id text NOT NULL REFERENCES shop_orders,
  sku text NOT NULL,
  quantity integer NOT NULL
);
