import type { Part } from 'pawl'
import type { History, Transcript } from '../history.ts'
import type { GivenAnswer } from '../opening.ts'
import { standingOf } from '../protocol.ts'
import { metadataOf, type ShownMessage } from '../user-message.ts'
import type { Chunk } from './data-parts.ts'
import { createEncoder } from './encoder.ts'
import { mediaTypeOf } from './values.ts'

type UiPart = { type: string; [field: string]: any }
type UiMessage = { id: string; role: string; metadata: unknown; parts: UiPart[] }

/** A page of history as `UIMessage`s. An answer is built from the chunks that would stream it, so the two agree. */
export function messagesOf({ transcripts, decisions, queued }: History): UiMessage[] {
  const messages = transcripts.flatMap((transcript) => [
    ...transcript.opening.map((each) => ('updates' in each ? toGivenAnswer(each) : toUiMessage(each))),
    ...transcript.exchange.steered.map(toUiMessage),
    ...(transcript.exchange.turn.recorded ? [] : [toAnswer(transcript, decisions)]),
  ])
  return [...messages, ...queued.map(toUiMessage)]
}

function toAnswer({ exchange, updates, pending }: Transcript, decisions: History['decisions']): UiMessage {
  const { messageId, turn } = exchange
  const encoder = createEncoder({ turnId: turn.turnId, createdAt: turn.startedAt, messageId, exchange, decisions })
  return assemble([...encoder.begin(updates), ...encoder.end({ ...standingOf(turn), pending })])
}

function toGivenAnswer(given: GivenAnswer): UiMessage {
  const { turnId, updates, createdAt = 0 } = given
  const encoder = createEncoder({ turnId, createdAt, messageId: turnId, decisions: [] })
  const message = assemble([...encoder.begin(updates), ...encoder.end({ status: 'done', pending: [] })])
  return { ...message, metadata: { ...Object(metadataOf(given)), status: 'done', reason: null } }
}

function assemble(chunks: Chunk[]): UiMessage {
  const metadata = chunks.reduce((merged, chunk) => Object.assign(merged, chunk.messageMetadata), {})
  return { id: chunks[0]?.messageId, role: 'assistant', metadata, parts: collect(chunks) }
}

function toUiMessage(message: ShownMessage): UiMessage {
  const { id, role, content, data = [] } = message
  const dataParts = data.map(({ name, ...part }) => ({ type: `data-${name}`, ...part }))
  return { id, role, metadata: metadataOf(message), parts: [...toUiParts(content), ...dataParts] }
}

function toUiParts(content: string | Part[]): UiPart[] {
  if (typeof content === 'string') return [{ type: 'text', text: content }]
  return content.map((part) => (part.type === 'text' ? part : { ...part, type: 'file', mediaType: mediaTypeOf(part) }))
}

/** Does with chunks what the client does. */
function collect(chunks: Chunk[]): UiPart[] {
  const parts: UiPart[] = []
  const byKey = new Map<string, Record<string, any>>()

  function add(key: string, part: UiPart): void {
    byKey.set(key, part)
    parts.push(part)
  }

  function change(key: string, fields: object): void {
    Object.assign(byKey.get(key) ?? {}, fields)
  }

  for (const chunk of chunks) {
    const { type, id, toolCallId, approvalId, providerMetadata } = chunk
    const call = `call:${toolCallId}`
    switch (type.startsWith('data-') ? 'data' : type) {
      case 'start-step':
        parts.push({ type: 'step-start' })
        break
      case 'text-start':
        add('block', { type: 'text', text: '', state: 'streaming', providerMetadata })
        break
      case 'reasoning-start':
        add('block', { type: 'reasoning', id, text: '', state: 'streaming', providerMetadata })
        break
      case 'text-delta':
      case 'reasoning-delta':
        change('block', { text: byKey.get('block')?.text + chunk.delta })
        break
      case 'text-end':
      case 'reasoning-end':
        change('block', { state: 'done', ...(providerMetadata && { providerMetadata }) })
        break
      case 'source-url':
      case 'file':
        parts.push(chunk)
        break
      case 'data':
        if (chunk.transient) break
        if (byKey.has(`${type}:${id}`)) change(`${type}:${id}`, chunk)
        else add(`${type}:${id}`, chunk)
        break
      case 'tool-input-available':
        add(call, {
          type: `tool-${chunk.toolName}`,
          toolCallId,
          state: 'input-available',
          input: chunk.input,
          providerExecuted: chunk.providerExecuted,
        })
        break
      case 'tool-approval-request': {
        const approval = { id: approvalId, descriptor: chunk.approvalDescriptor }
        byKey.set(`approval:${approvalId}`, approval)
        change(call, { state: 'approval-requested', approval })
        break
      }
      case 'tool-approval-response':
        change(`approval:${approvalId}`, { approved: chunk.approved, reason: chunk.reason })
        break
      case 'tool-output-available':
      case 'tool-output-error':
      case 'tool-output-denied': {
        const { output, errorText } = chunk
        change(call, { state: type.slice('tool-'.length), output, errorText, resultProviderMetadata: providerMetadata })
      }
    }
  }
  return parts
}
