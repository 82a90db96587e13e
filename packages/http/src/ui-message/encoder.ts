import type { PendingRequest } from 'pawl'
import { hasMessage } from '../exchanges.ts'
import type { Failure } from '../failures.ts'
import type { Retraction, Update } from '../narrator.ts'
import type { Encoder, Setting, Standing } from '../protocol.ts'
import { backgroundChunk, subAgentChunks, type Chunk } from './data-parts.ts'
import { findHeldSteps } from './held-steps.ts'
import type { ChatRequest } from './request.ts'
import { createToolParts } from './tool-parts.ts'
import { inputOf, mediaTypeOf, readable } from './values.ts'

/** An encoder that never has to wait, so that history can be built with it too. */
export interface ChunkEncoder extends Encoder<Chunk> {
  begin(stored: Update[]): Chunk[]
}

const blockChunks = { open: 'start', delta: 'delta', close: 'end' }
const finishReasons: Record<string, string> = { pending: 'tool-calls', length: 'length', filtered: 'content-filter' }

/** Writes a turn as one assistant message. A client can only add to the one it holds, so it gets just what that lacks. */
export function createEncoder(setting: Omit<Setting, 'history'>, chat: Partial<ChatRequest> = {}): ChunkEncoder {
  const { turnId, exchange, decisions, createdAt, othersTools } = setting
  const { held } = chat
  const tools = createToolParts(held?.parts ?? [], decisions)
  const fromSubAgent = subAgentChunks()
  const streamingCalls = new Set<string>()
  /** The calls that this turn has made, shown or not. */
  const ownCalls = new Set(exchange?.events.flatMap((event) => (event.type === 'tool.call' ? event.toolCallId : [])))
  let step: { id: string; isOpen: boolean; hasCalls: boolean } | undefined
  let speaker: string | undefined

  function leaveStep(): Chunk[] {
    if (!step?.isOpen) return []
    step.isOpen = false
    return [{ type: 'finish-step' }]
  }

  function enterStep(id: string, agent: string | undefined = speaker): Chunk[] {
    if (step?.id === id) return []
    const chunks = [...leaveStep(), { type: 'start-step' }]
    step = { id, isOpen: true, hasCalls: false }
    if (agent === speaker) return chunks
    speaker = agent
    return [...chunks, { type: 'message-metadata', messageMetadata: { agent } }]
  }

  function chunksOf(each: Update, isStored: boolean): Chunk[] {
    if (each.type === 'input') return []
    if (each.type === 'data') return [{ type: `data-${each.name}`, id: each.id, data: readable(each.data) }]
    if (each.type === 'tool.call') ownCalls.add(each.toolCallId)
    if (each.type === 'tool.progress') {
      const { toolCallId, toolName, path, data } = each
      return [
        { type: 'data-tool-progress', transient: true, data: { toolCallId, toolName, path, data: readable(data) } },
      ]
    }
    const nested = each.path.length > 0 ? fromSubAgent(each) : undefined
    if (each.type !== 'tool.result') return nested ?? [...enterStep(each.stepId, each.agent), ...stepChunks(each)]
    if (tools.has(each.toolCallId)) return [...(nested ?? []), ...tools.result(each.result, isStored)]
    return nested ?? (each.isShown ? [backgroundChunk(each)] : [])
  }

  function stepChunks(each: Exclude<Update, { type: 'input' | 'data' | 'tool.progress' | 'tool.result' }>): Chunk[] {
    const { stepId: id, agent } = each
    switch (each.type) {
      case 'sources':
        return each.sources.map(({ url, title }, index) => ({
          type: 'source-url',
          sourceId: `${id}:${index}`,
          url,
          title,
        }))
      case 'files':
        return each.files.map((file) => ({ type: 'file', url: file.url, mediaType: mediaTypeOf(file) }))
      case 'tool.call': {
        const chunk = tools.call(each.toolCallId, each.toolName, inputOf(each.arguments))
        if (each.hosted) return [{ ...chunk, providerExecuted: true }]
        if (step) step.hasCalls = true
        // `useChat` gives `onToolCall` every call but one that is marked as running elsewhere.
        return [othersTools?.includes(each.toolName) ? { ...chunk, providerExecuted: true } : chunk]
      }
      case 'tool.delta': {
        const { toolCallId, toolName, delta: inputTextDelta } = each
        const opening = streamingCalls.has(toolCallId) ? [] : [{ type: 'tool-input-start', toolCallId, toolName }]
        streamingCalls.add(toolCallId)
        return [...opening, { type: 'tool-input-delta', toolCallId, inputTextDelta }]
      }
      default: {
        const type = `${each.kind}-${blockChunks[each.type]}`
        if (each.type === 'delta') return [{ type, id, delta: each.delta }]
        const pawl = each.isCut ? { agent, cutShort: true } : each.type === 'open' && agent && { agent }
        return [{ type, id, ...(pawl && { providerMetadata: { pawl } }) }]
      }
    }
  }

  function begin(stored: Update[]): Chunk[] {
    // The outcome of a background call begins a turn of its own. A client that decided the call can add that turn only
    // to the message that has the call, so the message's metadata says which turn it goes on with.
    const followed = chat.turnId ?? chat.message?.id
    const isOwn = !held || !exchange || followed === undefined || hasMessage(exchange, followed)
    const hasQuestion = !exchange || exchange.messages.some(({ role }) => role === 'user')
    const messageMetadata = { status: 'running', reason: null, ...(!(isOwn && hasQuestion) && { turnId }) }
    const start = { type: 'start', messageId: held?.id ?? `${turnId}:reply` }
    if (held && !isOwn) {
      const opening = [start, ...enterStep('handover'), { type: 'message-metadata', messageMetadata }]
      return [...opening, ...stored.flatMap((each) => chunksOf(each, true))]
    }

    const heldSteps = held && findHeldSteps(held, stored, tools)
    const opening = [
      { ...start, messageMetadata: { ...messageMetadata, ...(!held && { createdAt }) } },
      ...(heldSteps?.isLastCut ? [{ type: 'reset-step' }] : []),
    ]
    const lacking = stored.flatMap((each) => {
      if (
        each.path.length > 0 ||
        each.type === 'tool.result' ||
        each.type === 'data' ||
        !heldSteps?.whole.has(each.stepId)
      ) {
        return chunksOf(each, true)
      }
      step = { id: each.stepId, isOpen: false, hasCalls: true }
      return each.type === 'tool.call' && !tools.has(each.toolCallId) ? chunksOf(each, true) : []
    })
    return [...opening, ...lacking]
  }

  function retract(retraction: Retraction): Chunk[] {
    if (retraction.path.length > 0) return fromSubAgent(retraction)
    streamingCalls.clear()
    return [{ type: 'reset-step' }]
  }

  function pendingChunks(request: PendingRequest): Chunk[] {
    if (tools.has(request.toolCallId)) return tools.request(request)
    if (request.client && othersTools) return []
    // A request in the background stays on the message whose turn made it.
    if (request.background && ![request.toolCallId, ...request.path].some((id) => ownCalls.has(id))) return []
    // `sendAutomaticallyWhen` waits for every call in the last step, so a sub-agent's request must not share one
    // with the call that leads to it.
    return [...enterStep('pending'), ...tools.request(request)]
  }

  function end({ pending, status, reason, retryable, output }: Standing): Chunk[] {
    const isShown = ({ toolCallId }: PendingRequest): number => Number(tools.has(toolCallId))
    const chunks = pending.toSorted((a, b) => isShown(b) - isShown(a)).flatMap(pendingChunks)
    // Left with decided calls as its last step, a client would keep sending a turn that has ended, or that it cannot move.
    const isHandedOver = reason === 'pending' && pending.length === 0 && tools.awaitsOutcome()
    if ((status === 'done' || status === 'stopped' || isHandedOver) && step?.hasCalls) chunks.push(...enterStep('end'))
    const finishReason = reason === undefined ? 'stop' : (finishReasons[reason] ?? 'other')
    // Metadata is merged, so only `null` clears an earlier reason.
    const clientCalls = pending.flatMap(({ client, toolCallId }) => (client ? toolCallId : []))
    const messageMetadata = {
      status,
      reason: reason ?? null,
      retryable,
      output: readable(output),
      ...(clientCalls.length > 0 && { clientCalls }),
    }
    return [...chunks, ...leaveStep(), { type: 'finish', finishReason, messageMetadata }]
  }

  return { begin, update: (each) => chunksOf(each, false), retract, end, fail }
}

function fail({ code, message, retryable = false }: Failure): Chunk[] {
  return [
    { type: 'message-metadata', messageMetadata: { status: 'interrupted', reason: code, retryable } },
    { type: 'error', errorText: message },
  ]
}
