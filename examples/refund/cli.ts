import { userInfo } from 'node:os'
import Database from 'better-sqlite3'
import { approve, deny, PawlError, run, type AgentInput, type PendingRequest } from 'pawl'
import { sqlite } from 'pawl/storage'
import { supportAgent, type Refund } from './agent.ts'

const usage = `Usage: npx tsx examples/refund/cli.ts COMMAND

  ask TICKET MESSAGE              write to support, as in: ask t1 'Refund $40 for order A-17'
  pending                         list the refunds that wait for a manager
  approve TICKET REQUEST          pay one
  deny TICKET REQUEST [REASON]    refuse one

The model is scripted, and a payment is a row in the database: $REFUND_DB, or else refunds.sqlite.`

const db = new Database(process.env.REFUND_DB ?? 'refunds.sqlite')
db.exec('CREATE TABLE IF NOT EXISTS payments (order_id TEXT, dollars REAL, idempotency_key TEXT)')
const store = sqlite(db)

async function pay({ orderId, dollars }: Refund, idempotencyKey: string): Promise<{ receipt: string }> {
  const row = db.prepare('INSERT INTO payments VALUES (?, ?, ?)').run(orderId, dollars, idempotencyKey)
  console.log(`Paid $${dollars} for order ${orderId}.`)
  return { receipt: `R-${row.lastInsertRowid}` }
}

function describe(ticket: string, request: PendingRequest): string {
  return `${ticket} ${request.id}  ${request.toolName} ${JSON.stringify(request.input)}`
}

async function runTicket(ticket: string, input: AgentInput): Promise<void> {
  const result = await run(supportAgent(), input, { thread: store.thread(ticket), context: { pay } })
  if (result.status === 'done') console.log(result.text)
  for (const request of result.pending) console.log(`Waiting for a manager: ${describe(ticket, request)}`)
}

async function listPending(): Promise<void> {
  const { threads } = await store.list({ pending: true, limit: 1000 })
  const lines = threads.toReversed().flatMap(({ id, pending }) => pending.map((request) => describe(id, request)))
  console.log(lines.join('\n') || 'Nothing is waiting.')
}

async function main([command, ticket, ...words]: string[]): Promise<void> {
  const [request, ...reason] = words
  if (command === 'pending') return listPending()
  if (ticket && request) {
    if (command === 'ask') return runTicket(ticket, words.join(' '))
    const manager = { by: userInfo().username }
    if (command === 'approve') return runTicket(ticket, approve(request, manager))
    if (command === 'deny') return runTicket(ticket, deny(request, reason.join(' ') || undefined, manager))
  }
  fail(usage)
}

function fail(message: string): void {
  console.error(message)
  process.exitCode = 1
}

try {
  await main(process.argv.slice(2))
} catch (error) {
  if (!(error instanceof PawlError)) throw error
  fail(error.message)
}
