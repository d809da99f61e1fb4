/** Inserts a job of one record for the API `orders` with plain SQL, which fits every version of the schema. Returns its id. */
export async function insertJob(client, { schema, id, principal = 'p' }) {
  const { rows } = await client.query(
    `INSERT INTO ${schema}.jobs (id, api, owner, key_hash, correlation_id, principal, payload, record_count, groupable)
    VALUES (gen_random_uuid(), 'orders', sha256(format('["owner","orders","%s"]', $2::text)::bytea), '', '', $2,
      json_build_array(json_build_object('id', $1::text)), 1, true) RETURNING id`,
    [id, principal],
  );
  return rows[0].id;
}
