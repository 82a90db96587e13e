import { fileURLToPath } from 'node:url'
import { NativeConnection, Worker } from '@temporalio/worker'
import { postgres } from 'pawl/storage'
import { turnActivities } from 'pawl/temporal'
import pg from 'pg'
import { supportAgent } from '../refund/agent.ts'
import { payInto } from '../lambda/payments.ts'

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL })
pool.on('error', (error) => console.error(`An idle database connection was lost: ${error.message}`))
const connection = await NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS })

const worker = await Worker.create({
  connection,
  taskQueue: 'refunds',
  workflowsPath: fileURLToPath(import.meta.resolve('pawl/temporal/workflow')),
  activities: turnActivities(supportAgent(), {
    store: postgres(pool),
    contextFor: () => ({ pay: payInto(pool) }),
  }),
  // Each turn wants a database connection, and the pool has ten.
  maxConcurrentActivityTaskExecutions: 10,
  // Without it, a deploy would cut running tools short.
  shutdownGraceTime: '1 minute',
})

console.log('Waiting for work.')
await worker.run()
await Promise.all([connection.close(), pool.end()])
