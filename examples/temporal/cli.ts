import { Client, Connection } from '@temporalio/client'
import { approve, cancel, deny, PawlError, type AgentInput, type PendingRequest } from 'pawl'
import { temporalThreads } from 'pawl/temporal'

const [command = '', ticket, argument = ''] = process.argv.slice(2)
const input = new Map<string, AgentInput>([
  ['ask', argument],
  ['approve', approve(argument)],
  ['deny', deny(argument)],
  ['cancel', cancel()],
]).get(command)

if (!ticket || !(command === 'pending' || command === 'cancel' || (input && argument))) {
  console.error('Usage: cli.ts ask TICKET MESSAGE | pending TICKET | cancel TICKET | approve|deny TICKET REQUEST')
  process.exit(1)
}

// A server would take these from whoever has signed in. A customer reaches only their own threads.
const isDecision = command === 'approve' || command === 'deny'
const sender = isDecision ? { caller: 'manager' } : { caller: 'customer-1', scope: { user: 'customer-1' } }

const connection = await Connection.connect({ address: process.env.TEMPORAL_ADDRESS })
const threads = temporalThreads(new Client({ connection }), { taskQueue: 'refunds', heartbeatTimeoutMs: 10_000 })
const list = (pending: PendingRequest[]): string =>
  pending.map((request) => `Waiting: ${request.id} ${JSON.stringify(request.input)}`).join('\n')

try {
  const report = input ? await threads.run(ticket, input, sender) : undefined
  console.log(report?.status === 'done' ? report.text : list(await threads.pending(ticket)) || 'Nothing is waiting.')
} catch (error) {
  if (!(error instanceof PawlError)) throw error
  console.error(error.message)
  process.exitCode = 1
} finally {
  await connection.close()
}
