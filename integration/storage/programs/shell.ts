// Has OpenAI's shell approved and run, on a stand-in for its API, and can kill itself with SIGKILL on the way.
import { appendFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { approve, createAgent, providerTool, run, ThreadBusyError, type AgentInput, type Thread } from 'pawl'
import { responses } from 'pawl/responses'
import { openStore } from './open-store.ts'
import { startingLine } from './starting-line.ts'

const [driver, location, job] = process.argv.slice(2)
const { id, ledger, killAt, leaseMs } = JSON.parse(job)

function reach(point: string): void {
  if (point === killAt) process.kill(process.pid, 'SIGKILL')
}

/** Asks for a command, and then repeats what it was sent of that call. */
async function fetch(_url: string, init: RequestInit): Promise<Response> {
  const [, ...sent] = JSON.parse(init.body as string).input
  if (sent[0]) reach('before the answer')
  const item = sent[0]
    ? { type: 'message', content: [{ type: 'output_text', text: JSON.stringify(sent) }] }
    : { type: 'shell_call', id: 'sh_1', call_id: 'c', status: 'completed', action: { commands: ['make'] } }
  return Response.json({ status: 'completed', output: [item] })
}

function execute(): string {
  appendFileSync(ledger, 'ran\n')
  reach('in the command')
  return 'Built.'
}

const agent = createAgent({
  runner: responses({ model: 'm', fetch }),
  tools: [providerTool({ name: 'sh', definition: { type: 'shell' }, approval: true, execute })],
})
const thread: Thread = (await openStore(driver, location)).thread(id)

async function send(input: AgentInput, turnId?: string) {
  try {
    return await run(agent, input, { thread, turnId, leaseMs })
  } catch (error) {
    if (!(error instanceof ThreadBusyError)) throw error
    await sleep(50)
    return send(input, turnId)
  }
}

await startingLine()
let result = await send('Build it', 'turn-1')
reach('while it waits')
if (result.status === 'paused') result = await send(approve(result.pending[0].id))
console.log(result.text)
