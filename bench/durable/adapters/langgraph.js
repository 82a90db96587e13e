import { randomUUID } from 'node:crypto'
import { mapChatMessagesToStoredMessages, mapStoredMessagesToChatMessages } from '@langchain/core/messages'
import { Command, interrupt, MessagesDeltaValue, StateSchema } from '@langchain/langgraph'
import { PostgresSaver } from '@langchain/langgraph-checkpoint-postgres'
import { ChatOpenAI } from '@langchain/openai'
import { createAgent, tool } from 'langchain'
import pg from 'pg'
import { instructions } from '../scenario.js'

export async function open({ databaseUrl, baseURL, tools, migrate, durability, delta }) {
  const checkpointer = new PostgresSaver(new pg.Pool({ connectionString: databaseUrl, idleTimeoutMillis: 0 }))
  if (migrate) await checkpointer.setup()
  const agent = createAgent({
    model: new ChatOpenAI({ model: 'scripted', apiKey: 'none', configuration: { baseURL } }),
    systemPrompt: instructions,
    checkpointer,
    ...(delta && { stateSchema: new StateSchema({ messages: MessagesDeltaValue }) }),
    // interrupt() in the tool is LangGraph's cheaper way: the approval middleware adds a checkpoint to every step.
    tools: tools.map(({ name, description, schema, needsApproval, execute }) =>
      tool(
        async (input, { toolCall }) => (
          needsApproval && interrupt(input),
          JSON.stringify(await execute(input, toolCall.id))
        ),
        { name, description, schema },
      ),
    ),
  })
  const configOf = (thread) => ({ configurable: { thread_id: thread } })

  async function drive(input, { thread, onText }) {
    let ticket
    for await (const [mode, chunk] of await agent.stream(input, {
      ...configOf(thread),
      durability,
      streamMode: ['messages', 'updates'],
    })) {
      if (mode === 'updates') ticket ??= chunk.__interrupt__?.[0].id
      else if (chunk[0].type === 'ai' && chunk[0].text) onText(chunk[0].text)
    }
    return ticket
  }

  /** Adds copies of the last turn's eight messages, in one update. */
  async function pad({ thread, turns }) {
    const { values } = await agent.graph.getState(configOf(thread))
    const last = JSON.stringify(mapChatMessagesToStoredMessages(values.messages.slice(-8)))
    const copy = () => JSON.parse(last).map(({ type, data }) => ({ type, data: { ...data, id: randomUUID() } }))
    const messages = mapStoredMessagesToChatMessages(Array.from({ length: turns }, copy).flat())
    await agent.graph.updateState(configOf(thread), { messages }, 'model_request')
  }

  return {
    say: (message) => drive({ messages: [{ role: 'user', content: message.text }] }, message),
    recover: (message) => drive(null, message),
    approve: (message) => drive(new Command({ resume: { [message.ticket]: true } }), message),
    pad,
  }
}
