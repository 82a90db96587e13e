import type { History } from '../history.ts'
import type { Update } from '../narrator.ts'
import type { GivenAnswer } from '../opening.ts'
import { metadataOf, type ShownMessage } from '../user-message.ts'
import { contentOf, resultFields } from './content.ts'

/** A message of the AG-UI protocol. */
export interface Message {
  id: string
  role: string
  name?: string | undefined
  subagentRunId?: string | undefined
  content?: string | object
  activityType?: string
  toolCalls?: object[]
  metadata?: object | undefined
}

/** The id of the message that an update belongs to. A step's text and calls share one. */
export function messageIdOf(update: Update): string {
  if (update.type === 'data') return `${update.turnId}:data:${update.name}:${update.id}`
  if (update.type === 'tool.result') return `${update.toolCallId}:result`
  return 'kind' in update && update.kind === 'reasoning' ? `${update.stepId}:reasoning` : update.stepId
}

/** An assistant message holds only text and calls, so data parts and a model's files are activities of their own. */
export function activitiesOf(
  update: Extract<Update, { type: 'data' | 'files' }>,
): { id: string; activityType: string; content: object }[] {
  if (update.type === 'files') {
    return update.files.map(({ url, mediaType, filename }, index) => ({
      id: `${update.stepId}:file:${index}`,
      activityType: 'file',
      content: { url, mediaType, filename },
    }))
  }
  const { name, data } = update
  const isObject = typeof data === 'object' && data !== null && !Array.isArray(data)
  return [{ id: messageIdOf(update), activityType: `data-${name}`, content: isObject ? data : { value: data } }]
}

/** A page of history as AG-UI messages, with the ids that they had when they were streamed. */
export function messagesOf({ transcripts, queued }: Pick<History, 'transcripts' | 'queued'>): Message[] {
  const messages: Message[] = []
  const byId = new Map<string, Message>()
  const shownCalls = new Set<string>()
  let answerMetadata: object = {}

  function addInput(input: ShownMessage[]): void {
    for (const message of input) {
      const { id, role, content } = message
      const metadata = { ...Object(metadataOf(message)) }
      if (role === 'user' || typeof content === 'string')
        messages.push({ id, role, content: contentOf(content), metadata })
    }
  }

  function messageFor(update: Update, role: string, name?: string, id: string = messageIdOf(update)): Message {
    let message = byId.get(id)
    if (!message) {
      message = {
        id,
        role,
        name,
        subagentRunId: update.path.at(-1),
        ...(role === 'assistant' && { metadata: answerMetadata }),
      }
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
      messageFor(update, 'assistant').metadata = { ...answerMetadata, cutShort: true }
    } else if (update.type === 'sources') {
      messageFor(update, 'assistant', update.agent).metadata = { ...answerMetadata, sources: update.sources }
    } else if (update.type === 'data' || update.type === 'files') {
      for (const activity of activitiesOf(update))
        Object.assign(messageFor(update, 'activity', undefined, activity.id), activity)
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

  function addAnswer({ updates, ...about }: Omit<GivenAnswer, 'turnId'>): void {
    answerMetadata = Object(metadataOf(about))
    updates.forEach(add)
  }

  for (const { exchange, opening, updates } of transcripts) {
    for (const each of opening) {
      if ('updates' in each) addAnswer(each)
      else addInput([each])
    }
    addAnswer({ updates, createdAt: exchange.turn.startedAt })
  }
  addInput(queued)
  return messages
}
