import type { Part } from 'pawl'
import type { ThreadRecord } from '../protocol.ts'
import { inputMessages } from '../user-message.ts'
import { createEncoder } from './encoder.ts'
import type { Chunk } from './sub-agents.ts'

type UiPart = { type: string; [field: string]: any }

/** A thread as `UIMessage`s. Each answer is built from the chunks that would stream it, so the two cannot differ. */
export function messagesOf(record: ThreadRecord): object[] {
  return record.turns.flatMap((turn) => {
    const { turnId, status, reason } = turn
    const encoder = createEncoder(record, turnId)
    const pending = turn === record.turns.at(-1) ? record.pending : []
    const chunks = [...encoder.begin(record.updatesOf(turn)), ...encoder.end({ status, reason, pending })]
    return [
      ...inputMessages(turn).map(({ id, role, content }) => ({ id, role, parts: toUiParts(content) })),
      { id: chunks[0]?.messageId, role: 'assistant', metadata: chunks.at(-1)?.messageMetadata, parts: collect(chunks) },
    ]
  })
}

function toUiParts(content: string | Part[]): UiPart[] {
  if (typeof content === 'string') return [{ type: 'text', text: content }]
  return content.map((part) => {
    if (part.type === 'text') return part
    const { mediaType = part.type === 'image' ? 'image/*' : 'application/octet-stream' } = part
    return { ...part, type: 'file', mediaType }
  })
}

function collect(chunks: Chunk[]): UiPart[] {
  const parts: UiPart[] = []
  const byId = new Map<string, UiPart>()

  function add(key: string, part: UiPart): void {
    byId.set(key, part)
    parts.push(part)
  }

  for (const { type, id, toolCallId, approvalId, ...fields } of chunks) {
    const call = byId.get(`call:${toolCallId}`) ?? byId.get(`approval:${approvalId}`)
    const [kind = '', phase] = type.split('-')
    if (type === 'start-step') parts.push({ type: 'step-start' })
    else if (phase === 'start') add('block', { type: kind, text: '', state: 'done', ...(kind !== 'text' && { id }) })
    else if (phase === 'delta') (byId.get('block') as UiPart).text += fields.delta
    else if (kind === 'data') {
      const earlier = byId.get(`data:${id}`)
      if (earlier) earlier.data = fields.data
      else add(`data:${id}`, { type, id, ...fields })
    } else if (type === 'tool-input-available') {
      const { toolName, input } = fields
      add(`call:${toolCallId}`, { type: `tool-${toolName}`, toolCallId, state: 'input-available', input })
    } else if (call && type === 'tool-approval-request') {
      byId.set(`approval:${approvalId}`, call)
      call.state = 'approval-requested'
      call.approval = { id: approvalId, descriptor: fields.approvalDescriptor }
    } else if (call && type === 'tool-approval-response') call.approval.approved = fields.approved
    else if (call) Object.assign(call, { state: type.slice('tool-'.length), ...fields })
  }
  return parts
}
