// Orders and their line items, checked by Zod and written through Prisma. Both tables commit with the key, or neither.
// First: npx prisma generate --schema examples/prisma/schema.prisma
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { PrismaPg } from '@prisma/adapter-pg';
import { PrismaClient } from '@prisma/client';
import { createEtlApi, receipt, startWorker } from 'etl-contract';
import { nodeHandler } from 'etl-contract/node';
import { prismaStore } from 'etl-contract/prisma';
import { z } from 'zod';
import { host, pool, port, tenantOf } from '../common.js';

await pool.query(readFileSync(new URL('tables.sql', import.meta.url), 'utf8'));

const prisma = new PrismaClient({ adapter: new PrismaPg(pool) });
const store = prismaStore(prisma);
await store.migrate();

const api = createEtlApi({
  name: 'shop-orders',
  store,
  schema: z.object({ id: z.string(), lines: z.array(z.object({ sku: z.string(), quantity: z.int32().positive() })) }),
  async target(orders, { tx, principal }) {
    await tx.order.createMany({ data: orders.map(({ id }) => ({ id, customer: principal })) });
    const lines = orders.flatMap((order) => order.lines.map((line) => ({ ...line, orderId: order.id })));
    const { count } = await tx.lineItem.createMany({ data: lines });
    return receipt({ lines: count });
  },
});

createServer(nodeHandler(api, { principal: (request) => tenantOf(request.headers.authorization) })).listen(port, host);
startWorker(api);
