import type { History } from '../history.ts'
import type { Update } from '../narrator.ts'
import type { ShownMessage } from '../user-message.ts'
import { contentOf, resultFields } from './content.ts'

/** A message of the AG-UI protocol. */
export interface Message {
  id: string
  role: string
  name?: string | undefined
  subagentRunId?: string | undefined
  content?: string | object[]
  toolCalls?: object[]
  metadata?: object
}

/** The id of the message that an update belongs to. A step's text and calls share one. */
export function messageIdOf(update: Update): string {
  if (update.type === 'tool.result') return `${update.toolCallId}:result`
  return 'kind' in update && update.kind === 'reasoning' ? `${update.stepId}:reasoning` : update.stepId
}

/** A page of history as AG-UI messages, with the ids that they had when they were streamed. */
export function messagesOf({ transcripts, queued }: Pick<History, 'transcripts' | 'queued'>): Message[] {
  const messages: Message[] = []
  const byId = new Map<string, Message>()
  const shownCalls = new Set<string>()

  function addInput(input: ShownMessage[]): void {
    for (const { id, role, content } of input) {
      if (role === 'user' || typeof content === 'string') messages.push({ id, role, content: contentOf(content) })
    }
  }

  function messageFor(update: Update, role: string, name?: string): Message {
    const id = messageIdOf(update)
    let message = byId.get(id)
    if (!message) {
      message = { id, role, name, subagentRunId: update.path.at(-1) }
      byId.set(id, message)
      messages.push(message)
    }
    return message
  }

  function add(update: Update): void {
    if (update.type === 'input') addInput(update.messages)
    else if (update.type === 'delta') {
      const message =
        update.kind === 'text' ? messageFor(update, 'assistant', update.agent) : messageFor(update, 'reasoning')
      message.content = `${message.content ?? ''}${update.delta}`
    } else if (update.type === 'close' && update.kind === 'text' && update.isCut) {
      messageFor(update, 'assistant').metadata = { cutShort: true }
    } else if (update.type === 'sources') {
      messageFor(update, 'assistant', update.agent).metadata = { sources: update.sources }
    } else if (update.type === 'tool.call') {
      const calls = (messageFor(update, 'assistant').toolCalls ??= [])
      const { toolCallId: id, toolName: name, arguments: text } = update
      calls.push({ id, type: 'function', function: { name, arguments: text } })
      shownCalls.add(id)
    } else if (update.type === 'tool.result' && (update.isShown || shownCalls.has(update.toolCallId))) {
      const { toolCallId, result } = update
      Object.assign(messageFor(update, 'tool'), { toolCallId, error: result.error }, resultFields(result))
    }
  }

  for (const { exchange, updates } of transcripts) {
    addInput(exchange.messages)
    updates.forEach(add)
  }
  addInput(queued)
  return messages
}
