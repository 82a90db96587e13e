import type { Part } from 'pawl'
import type { History } from '../history.ts'
import { standingOf } from '../protocol.ts'
import type { ShownMessage } from '../user-message.ts'
import type { Chunk } from './data-parts.ts'
import { createEncoder } from './encoder.ts'

type UiPart = { type: string; [field: string]: any }
type UiMessage = { id: string; role: string; metadata?: unknown; parts: UiPart[] }

/** A page of history as `UIMessage`s. An answer is built from the chunks that would stream it, so the two agree. */
export function messagesOf({ transcripts, decisions, queued }: History): UiMessage[] {
  const messages = transcripts.flatMap(({ exchange, updates, pending }) => {
    const { messageId, turn } = exchange
    const encoder = createEncoder({ turnId: turn.turnId, messageId, exchange, decisions })
    const chunks = [...encoder.begin(updates), ...encoder.end({ ...standingOf(turn), pending })]
    const metadata = chunks.reduce((merged, chunk) => Object.assign(merged, chunk.messageMetadata), {})
    const answer = { id: chunks[0]?.messageId, role: 'assistant', metadata, parts: collect(chunks) }
    return [...[...exchange.messages, ...exchange.steered].map(toUiMessage), answer]
  })
  return [...messages, ...queued.map(toUiMessage)]
}

function toUiMessage({ id, role, content }: ShownMessage): UiMessage {
  return { id, role, parts: toUiParts(content) }
}

function toUiParts(content: string | Part[]): UiPart[] {
  if (typeof content === 'string') return [{ type: 'text', text: content }]
  return content.map((part) => {
    if (part.type === 'text') return part
    const { mediaType = part.type === 'image' ? 'image/*' : 'application/octet-stream' } = part
    return { ...part, type: 'file', mediaType }
  })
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
    switch (type) {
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
        parts.push(chunk)
        break
      case 'data-subagent':
      case 'data-background':
        if (byKey.has(`${type}:${id}`)) change(`${type}:${id}`, chunk)
        else add(`${type}:${id}`, chunk)
        break
      case 'tool-input-available':
        add(call, { type: `tool-${chunk.toolName}`, toolCallId, state: 'input-available', input: chunk.input })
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
