import type { PendingRequest, ThreadView, ToolResultItem } from 'pawl'
import type { Encoder, Standing } from '../protocol.ts'
import type { Update } from '../updates.ts'
import type { HeldMessage } from './request.ts'
import { subAgentChunks, type Chunk } from './sub-agents.ts'
import { inputOf, readable } from './values.ts'

const blockChunks = { open: 'start', delta: 'delta', close: 'end' }
const finishReasons: Record<string, string> = { pending: 'tool-calls', length: 'length', filtered: 'content-filter' }

/** Writes a turn as one assistant message. A client can only add to the one it holds, so it gets just what that lacks. */
export function createEncoder({ decisions }: ThreadView, turnId: string, held?: HeldMessage): Encoder<Chunk> {
  const heldParts = held?.parts ?? []
  /** The state of each tool part that the client has, from when its input is whole until it needs nothing more. */
  const states = new Map<string | undefined, string | undefined>(
    heldParts.flatMap(({ toolCallId, state }) =>
      toolCallId && state !== 'input-streaming' ? [[toolCallId, state]] : [],
    ),
  )
  const streaming = new Set<string>()
  const fromSubAgent = subAgentChunks()
  let step: { id: string; isOpen: boolean; hasCalls: boolean } | undefined

  function leaveStep(): Chunk[] {
    if (!step?.isOpen) return []
    step.isOpen = false
    return [{ type: 'finish-step' }]
  }

  function enterStep(id: string): Chunk[] {
    if (step?.id === id) return []
    const left = leaveStep()
    step = { id, isOpen: true, hasCalls: false }
    return [...left, { type: 'start-step' }]
  }

  function update(each: Update): Chunk[] {
    if (each.type === 'tool.progress') {
      const { toolCallId, toolName, path, data } = each
      return [
        { type: 'data-tool-progress', transient: true, data: { toolCallId, toolName, path, data: readable(data) } },
      ]
    }
    const nested = each.path.length > 0 ? fromSubAgent(each) : undefined
    if (each.type === 'tool.result') return [...(nested ?? []), ...resultChunks(each.result)]
    if (nested) return nested
    const opening = enterStep(each.stepId)
    if ('kind' in each) {
      const type = `${each.kind}-${blockChunks[each.type]}`
      return [...opening, { type, id: each.stepId, ...(each.type === 'delta' && { delta: each.delta }) }]
    }
    const { toolCallId, toolName } = each
    if (each.type === 'tool.call') return [...opening, callChunk(toolCallId, toolName, inputOf(each.arguments))]
    if (!streaming.has(toolCallId)) opening.push({ type: 'tool-input-start', toolCallId, toolName })
    streaming.add(toolCallId)
    return [...opening, { type: 'tool-input-delta', toolCallId, inputTextDelta: each.delta }]
  }

  function callChunk(toolCallId: string, toolName: string, input: unknown): Chunk {
    states.set(toolCallId, 'input-available')
    if (step) step.hasCalls = true
    return { type: 'tool-input-available', toolCallId, toolName, input }
  }

  function resultChunks({ toolCallId, ok, output, error: errorText, code }: ToolResultItem): Chunk[] {
    if (!states.has(toolCallId)) return []
    const verdict = decisions.find(({ request }) => request.toolCallId === toolCallId && request.kind === 'approval')
    const isAnswered = states.get(toolCallId) === 'approval-responded'
    const chunks: Chunk[] = []
    // Decided by someone else, or before a reload.
    if (verdict && !isAnswered) {
      const response = { type: 'tool-approval-response', approvalId: verdict.id, approved: verdict.type === 'approve' }
      chunks.push(approvalChunk(verdict.request), response)
    }
    if (ok) return [...chunks, { type: 'tool-output-available', toolCallId, output: readable(output) }]
    const isDenied = code === 'denied' && (isAnswered || verdict?.type === 'deny')
    const failure = isDenied ? { type: 'tool-output-denied' } : { type: 'tool-output-error', errorText }
    return [...chunks, { ...failure, toolCallId }]
  }

  function begin(stored: Update[]): Chunk[] {
    const messageMetadata = { status: 'running', reason: null }
    const chunks: Chunk[] = [{ type: 'start', messageId: held?.id ?? `${turnId}:reply`, messageMetadata }]
    // A step's text is whole once one of its calls is. Any other last step may have been cut off, and is sent anew.
    const lastStep = heldParts.slice(heldParts.findLastIndex(({ type }) => type === 'step-start') + 1)
    if (lastStep.length > 0 && !lastStep.some(({ toolCallId }) => states.has(toolCallId))) {
      chunks.push({ type: 'reset-step' })
    }
    const heldSteps = new Set(
      stored.flatMap((each) => (each.type === 'tool.call' && states.has(each.toolCallId) ? each.stepId : [])),
    )
    for (const each of stored) {
      const state = 'toolCallId' in each ? states.get(each.toolCallId) : undefined
      if (each.type === 'tool.result' && state?.startsWith('output-')) states.delete(each.toolCallId)
      if (each.path.length > 0 || each.type === 'tool.result' || !heldSteps.has(each.stepId)) {
        chunks.push(...update(each))
      } else {
        step = { id: each.stepId, isOpen: false, hasCalls: true }
        if (each.type === 'tool.call' && !state) chunks.push(...update(each))
      }
    }
    return chunks
  }

  function pendingChunks(request: PendingRequest): Chunk[] {
    const { kind, toolCallId, toolName, input } = request
    const state = states.get(toolCallId)
    // `sendAutomaticallyWhen` waits for every call in the last step, so a sub-agent's request must not share one
    // with the call that leads to it.
    const chunks = state ? [] : enterStep('pending')
    if (!state || (kind === 'answer' && state !== 'input-available'))
      chunks.push(callChunk(toolCallId, toolName, readable(input)))
    return kind === 'approval' && state !== 'approval-requested' ? [...chunks, approvalChunk(request)] : chunks
  }

  function end({ pending, status, reason, output }: Standing): Chunk[] {
    const isShown = ({ toolCallId }: PendingRequest): number => Number(states.has(toolCallId))
    const chunks = pending.toSorted((a, b) => isShown(b) - isShown(a)).flatMap(pendingChunks)
    // Left with finished calls as its last step, a client would keep sending a turn that has ended.
    if (status !== 'paused' && status !== 'running' && status !== 'interrupted' && step?.hasCalls) {
      chunks.push(...enterStep('end'))
    }
    const finishReason = reason === undefined ? 'stop' : (finishReasons[reason] ?? 'other')
    // Metadata is merged, so only `null` clears an earlier reason.
    const messageMetadata = { status, reason: reason ?? null, output: readable(output) }
    return [...chunks, ...leaveStep(), { type: 'finish', finishReason, messageMetadata }]
  }

  function fail({ code, message }: { code: string; message: string }): Chunk[] {
    const messageMetadata = { status: 'interrupted', reason: code }
    return [
      { type: 'message-metadata', messageMetadata },
      { type: 'error', errorText: message },
    ]
  }

  return { begin, update, end, fail }
}

/** The descriptor has the validated input, which is what an approval covers. */
function approvalChunk({ id, toolCallId, input, path, expiresAt }: PendingRequest): Chunk {
  const approvalDescriptor = { input: readable(input), path, expiresAt }
  return { type: 'tool-approval-request', approvalId: id, toolCallId, approvalDescriptor }
}
