import type { Pool } from 'pg'
import type { RefundContext } from '../refund/agent.ts'

/** Stands in for a payment service. It does not deduplicate by key, so a repeated payment would show as a second row. */
export function payInto(pool: Pool): RefundContext['pay'] {
  return async ({ orderId, dollars }, idempotencyKey) => {
    const insert = 'INSERT INTO payments (order_id, dollars, idempotency_key) VALUES ($1, $2, $3) RETURNING id'
    const { rows } = await pool.query(insert, [orderId, dollars, idempotencyKey])
    return { receipt: `R-${rows[0].id}` }
  }
}
