import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { Agent } from '@mastra/core/agent'
import { createDurableAgent } from '@mastra/core/agent/durable'
import { Mastra } from '@mastra/core/mastra'
import { createTool } from '@mastra/core/tools'
import { Memory } from '@mastra/memory'
import { PostgresStore } from '@mastra/pg'
import pg from 'pg'
import { instructions } from '../scenario.js'

export async function open({ databaseUrl, baseURL, tools, migrate, durable }) {
  const pool = new pg.Pool({ connectionString: databaseUrl, max: 20, idleTimeoutMillis: 0 })
  const storage = new PostgresStore({ id: 'bench', pool, disableInit: !migrate })
  if (migrate) await storage.init()
  const memory = new Memory()
  const toTool = ({ name, description, schema, needsApproval, execute }) =>
    createTool({
      id: name,
      description,
      inputSchema: schema,
      requireApproval: needsApproval,
      execute: (input, ctx) => execute(input, ctx.agent?.toolCallId),
    })
  const plain = new Agent({
    id: 'support',
    name: 'Support',
    instructions,
    model: { id: 'local/scripted', url: baseURL, apiKey: 'none' },
    memory,
    tools: Object.fromEntries(tools.map((spec) => [spec.name, toTool(spec)])),
  })
  const mastra = new Mastra({
    storage,
    logger: false,
    agents: { support: durable ? createDurableAgent({ agent: plain }) : plain },
    // Without this, a durable agent stores nothing from which to recover a crash.
    ...(durable && { recovery: { durableAgents: 'auto' } }),
  })
  const agent = mastra.getAgent('support')
  const memoryOf = (thread) => ({ memory: { thread, resource: 'u1' } })

  async function drain(result, onText) {
    for await (const { type, payload } of (durable ? result.output : result).fullStream) {
      if (type === 'text-delta') onText(payload.text)
      if (type === 'error') throw payload.error
      if (type === 'tool-call-approval' && durable) return result.runId // a durable stream stays open while it waits
      if (type === 'tool-call-approval') result.waits = true
    }
    if (durable) result.cleanup()
    return result.waits && result.runId
  }

  const say = async ({ thread, text, id, onText }) =>
    drain(await agent.stream(text, { ...memoryOf(thread), runId: id }), onText)

  async function recover({ id, onText }) {
    for (;;) {
      try {
        return await drain(await agent.recover(id), onText)
      } catch (error) {
        if (error.id !== 'DURABLE_AGENT_RUN_ACTIVE') throw error
        await sleep(1000) // until the dead process's claim lapses
      }
    }
  }

  async function approve({ thread, ticket, onText }) {
    const result = durable
      ? await agent.resume(ticket, { approved: true }, memoryOf(thread))
      : await agent.approveToolCall({ runId: ticket, ...memoryOf(thread) })
    return drain(result, onText)
  }

  /** Adds older copies of the last turn's two messages. */
  async function pad({ thread, turns }) {
    const { messages } = await memory.recall({ threadId: thread, perPage: 2 })
    const copyAt = (index) => ({ ...messages[index % 2], id: randomUUID(), createdAt: new Date(1e12 + index * 1000) })
    await memory.saveMessages({ messages: Array.from({ length: turns * 2 }, (_, index) => copyAt(index)) })
  }

  // A plain agent has nothing to recover from, so its client sends the message again.
  return { say, recover: durable ? recover : say, approve, pad }
}
