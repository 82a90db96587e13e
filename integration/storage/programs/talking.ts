// One party to a support conversation: a customer with 25 messages, or the manager. It can kill itself on the way.
import { appendFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { approve, run, send, type Item, type Runner, type Thread } from 'pawl'
import { refundAgent, userTexts } from '../agents.ts'
import { openStore } from './open-store.ts'
import { startingLine } from './starting-line.ts'

const [driver, location, job] = process.argv.slice(2)
const { id, ledger, messages, killAfter } = JSON.parse(job)
const store = await openStore(driver, location)

const stored = store.thread(id, { labels: { id } })
let appends = 0
const thread: Thread = {
  ...stored,
  async append(at, entries, summary) {
    const isWritten = await stored.append(at, entries, summary)
    // A kill between the record of a payment's start and the payment would rightly leave it unpaid.
    const isAboutToPay = entries.some(({ type }) => type === 'start')
    if (isWritten && ++appends >= killAfter && !isAboutToPay) process.kill(process.pid, 'SIGKILL')
    return isWritten
  },
}

/** Asks for the refund once it is wanted, and otherwise lists each message that has come since it last spoke. */
const model: Runner = async ({ items }) => {
  await sleep(5)
  if (userTexts(items).includes('Refund') && !items.some(({ type }) => type === 'tool_call')) {
    return { items: [{ type: 'tool_call', id: 'refund', name: 'refund', arguments: '{"text":"Refund"}' }] }
  }
  const isAnswer = (item: Item): boolean => item.type === 'message' && item.role === 'assistant'
  const unanswered = userTexts(items.slice(items.findLastIndex(isAnswer) + 1))
  return { items: [{ type: 'message', role: 'assistant', content: JSON.stringify(unanswered) }] }
}

// After a restart it sends every message again, as a client does that never saw the answers.
async function beCustomer(): Promise<void> {
  const agent = refundAgent({ approval: true }, model)
  const context = { pay: ({ idempotencyKey }) => appendFileSync(ledger, `${idempotencyKey}\n`) }
  for (const text of messages) {
    await run(agent, text, { thread, turnId: text, whileBusy: 'wait', whilePaused: 'keep', leaseMs: 1000, context })
  }
}

async function beManager(): Promise<void> {
  for (;;) {
    const [row] = (await store.list({ labels: { id }, pending: true })).threads
    if (row?.pending[0].background) return void (await send(thread, approve(row.pending[0].id, { by: 'manager' })))
    await sleep(20)
  }
}

await startingLine()
await (messages ? beCustomer() : beManager())
console.log(JSON.stringify({ finished: true }))
