import { mkdirSync, writeFileSync } from 'node:fs';
import { generatePrisma } from '../scripts/generate-prisma.js';
import { interleave, median, printTable, ratio, whole } from './figures.js';
import { measureWrites } from './http.js';
import { startServer } from './processes.js';
import { createTable, workloads } from './workloads.js';

const ORMS = ['Prisma', 'Drizzle', 'Kysely', 'Knex', 'TypeORM', 'postgres.js'];
const SIDES = ['plain', 'store'];
const SIZES = [1, 100];
const workload = workloads.columns;

const PRISMA_FOLDER = 'bench/node_modules/.prisma';
const PRISMA_TYPES = {
  text: 'String?',
  integer: 'Int?',
  bigint: 'BigInt?',
  numeric: 'Decimal?',
  float8: 'Float?',
  timestamptz: 'DateTime? @db.Timestamptz',
};

function generateClient() {
  const { id, ...others } = workload.types;
  const fields = Object.entries(others).map(([name, type]) => `${name} ${PRISMA_TYPES[type.replace(/\(.*/, '')]}`);
  const blocks = {
    'generator client': ['provider = "prisma-client-js"', 'output = "client"'],
    'datasource db': ['provider = "postgresql"'],
    'model Order': ['tenant String', 'id String', ...fields, '@@id([tenant, id])', `@@map("${workload.table}")`],
  };
  const schema = Object.entries(blocks).map(([head, lines]) => `${head} {\n${lines.join('\n')}\n}\n`);
  mkdirSync(PRISMA_FOLDER, { recursive: true });
  writeFileSync(`${PRISMA_FOLDER}/schema.prisma`, schema.join(''));
  generatePrisma(`${PRISMA_FOLDER}/schema.prisma`);
}

/** Each ORM's store against the same write in that ORM's plain transaction, which has no key. */
export async function benchOrms(setting) {
  const { pool, databaseUrl, rounds } = setting;
  await createTable(pool, workload);
  generateClient();

  const rows = [];
  for (const orm of ORMS) {
    const servers = {};
    try {
      for (const side of SIDES) {
        servers[side] = await startServer({ orm, isPlain: side === 'plain', databaseUrl }, 'orm-server.js');
      }
      for (const size of SIZES.filter((each) => setting.sizes.includes(each))) {
        await pool.query('TRUNCATE etl_contract.keys');
        const measure = (side) => measureWrites(setting, servers[side], size, workload);
        // An unmeasured round, for the compiler.
        await interleave(SIDES, 1, measure);
        const results = await interleave(SIDES, rounds, measure);
        const all = (side, figure) => results[side].map((result) => result[figure]);
        const cpu = (side) =>
          ['nodeMicroseconds', 'postgresMicroseconds'].map((figure) => whole(median(all(side, figure)))).join(' + ');
        const [plain, store] = SIDES.map((side) => all(side, 'perSecond'));
        rows.push([orm, size, whole(median(plain)), whole(median(store)), ratio(store, plain), ...SIDES.map(cpu)]);
      }
    } finally {
      await Promise.all(Object.values(servers).map((server) => server.stop()));
    }
  }
  const head = [
    'ORM',
    'Records',
    'Plain, requests/s',
    'Store',
    '× plain',
    'Plain, CPU µs, Node.js + PostgreSQL',
    'Store',
  ];
  printTable('ORM stores', head, rows);
}
