import type { PgPool } from '../../postgres/driver/pg-client.js';

/** The private members that the store reads of a Prisma client. The peer range allows only releases that have them. */
export interface PrismaInternals {
  readonly _clientVersion: string;
  readonly _runtimeDataModel: {
    /** The `type` of a relation is the name of the other model. */
    readonly models: Record<string, { readonly fields: readonly { readonly name: string; readonly type: string }[] }>;
  };
  readonly _engine: { readonly name: string };
  readonly _engineConfig: {
    readonly adapter?: PrismaAdapter;
    /** The text of `schema.prisma`. */
    readonly inlineSchema?: string;
    readonly parameterizationSchema?: unknown;
  };
}

interface PrismaAdapter {
  /** The pool that `new PrismaPg(pool)` was given. */
  readonly externalPool?: PgPool | null;
  readonly options?: { readonly schema?: string };
}
