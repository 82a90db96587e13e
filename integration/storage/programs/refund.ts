// Takes one refund from the customer's message to the answer, and can kill itself with SIGKILL on the way.
import { appendFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { approve, run, ThreadBusyError, type AgentInput, type Thread } from 'pawl'
import { supportAgent } from '../../../examples/refund/agent.ts'
import { openStore } from './open-store.ts'
import { startingLine } from './starting-line.ts'

const [driver, location, job] = process.argv.slice(2)
const { id, ledger, killAt, request, leaseMs } = JSON.parse(job)

function reach(point: string): void {
  if (point === killAt) process.kill(process.pid, 'SIGKILL')
}

async function pay(_refund: unknown, idempotencyKey: string) {
  reach('before paying')
  appendFileSync(ledger, `${idempotencyKey}\n`)
  reach('after paying')
  await sleep(20)
  return { receipt: 'R-1' }
}

const stored = (await openStore(driver, location)).thread(id)
let appends = 0
const thread: Thread = {
  ...stored,
  async append(at, entries) {
    const written = await stored.append(at, entries)
    reach(`after append ${++appends}`)
    return written
  },
}

async function send(input: AgentInput, turnId?: string) {
  try {
    return await run(supportAgent(), input, { thread, turnId, leaseMs, context: { pay } })
  } catch (error) {
    if (!(error instanceof ThreadBusyError)) throw error
    await sleep(Math.min(error.retryAfterMs, 50))
    return send(input, turnId)
  }
}

await startingLine()
let result = request ? await send(approve(request)) : await send('Refund $40 for order A-17', 'turn-1')
if (result.status === 'paused') result = await send(approve(result.pending[0].id))
console.log(JSON.stringify({ status: result.status, text: result.text }))
