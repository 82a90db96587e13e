import type { ThreadRecord } from '../protocol.ts'
import { inputMessages } from '../user-message.ts'
import type { Update } from '../updates.ts'
import { contentOf, resultFields } from './content.ts'
import { messageIdOf } from './encoder.ts'

interface Message {
  id: string
  role: string
  subagentRunId?: string
  content?: string
  toolCalls?: object[]
}

/** A thread as AG-UI messages, with the ids that they had when they were streamed. */
export function messagesOf({ turns, updatesOf }: ThreadRecord): object[] {
  return turns.flatMap((turn) => [
    ...inputMessages(turn).flatMap(({ id, role, content }) =>
      role === 'user' || typeof content === 'string' ? { id, role, content: contentOf(content) } : [],
    ),
    ...collect(updatesOf(turn)),
  ])
}

function collect(updates: Update[]): Message[] {
  const messages = new Map<string, Message>()

  function messageFor(update: Update, role: string): Message {
    const id = messageIdOf(update)
    const message = messages.get(id) ?? { id, role, subagentRunId: update.path.at(-1) }
    messages.set(id, message)
    return message
  }

  for (const update of updates) {
    if (update.type === 'delta') {
      const message = messageFor(update, update.kind === 'text' ? 'assistant' : 'reasoning')
      message.content = (message.content ?? '') + update.delta
    } else if (update.type === 'tool.call') {
      const calls = (messageFor(update, 'assistant').toolCalls ??= [])
      const { toolCallId: id, toolName: name, arguments: text } = update
      calls.push({ id, type: 'function', function: { name, arguments: text } })
    } else if (update.type === 'tool.result') {
      const { toolCallId, result } = update
      Object.assign(messageFor(update, 'tool'), { toolCallId, error: result.error }, resultFields(result))
    }
  }
  return [...messages.values()]
}
