import type { PendingRequest, ThreadView } from 'pawl'
import type { ShownResult } from '../tool-failures.ts'
import type { Chunk } from './data-parts.ts'
import type { HeldMessage } from './request.ts'
import { readable } from './values.ts'

type Verdict = ThreadView['decisions'][number]

/** The tool parts of one message. Each method gives the chunks that bring the client's part up to date. */
export interface ToolParts {
  /** Whether the client has the call, with its whole input. */
  has(toolCallId: string | undefined): boolean
  call(toolCallId: string, toolName: string, input: unknown): Chunk
  request(request: PendingRequest): Chunk[]
  /** Whether the client has decided a call that is still without its result. */
  awaitsOutcome(): boolean
  /** `isStored` marks a result from before this request, which the client may have already. */
  result(result: ShownResult, isStored: boolean): Chunk[]
}

/** Starts from the parts that the client holds. */
export function createToolParts(heldParts: HeldMessage['parts'], decisions: Verdict[]): ToolParts {
  const states = new Map<string | undefined, string | undefined>()
  // A hosted call comes in mid-step, so unlike any other it does not show that the client has its step whole.
  const wholeUpTo = heldParts.findLastIndex(
    (part) =>
      part.type === 'step-start' || (part.toolCallId && !part.providerExecuted && part.state !== 'input-streaming'),
  )
  for (const { toolCallId, state } of heldParts.slice(0, wholeUpTo + 1)) {
    if (toolCallId && state !== 'input-streaming') states.set(toolCallId, state)
  }

  const settled = new Set<string | undefined>()

  function awaitsOutcome(): boolean {
    return [...states].some(([id, state]) => !settled.has(id) && /^(approval-responded|output-)/.test(state ?? ''))
  }

  function call(toolCallId: string, toolName: string, input: unknown): Chunk {
    states.set(toolCallId, 'input-available')
    return { type: 'tool-input-available', toolCallId, toolName, input }
  }

  function request(pending: PendingRequest): Chunk[] {
    const { kind, toolCallId, toolName, input } = pending
    const state = states.get(toolCallId)
    const needsInput = !state || (kind === 'answer' && state !== 'input-available')
    const chunks = needsInput ? [call(toolCallId, toolName, readable(input))] : []
    return kind === 'approval' && state !== 'approval-requested' ? [...chunks, approvalChunk(pending)] : chunks
  }

  function result(shown: ShownResult, isStored: boolean): Chunk[] {
    const { toolCallId, ok, output, error: errorText, code, amendedInput } = shown
    const state = states.get(toolCallId)
    settled.add(toolCallId)
    if (isStored && state?.startsWith('output-')) return []
    const verdict = decisions.find((each) => each.request.toolCallId === toolCallId && each.request.kind === 'approval')
    const isAnswered = state === 'approval-responded'
    // The call may have been decided by someone else, or before a reload.
    const chunks = verdict && !isAnswered ? verdictChunks(verdict, shown) : []
    const providerMetadata =
      ok && amendedInput === undefined ? undefined : { pawl: { code, editedArgs: readable(amendedInput) } }
    if (ok)
      return [...chunks, { type: 'tool-output-available', toolCallId, output: readable(output), providerMetadata }]
    const isDenied = code === 'denied' && (isAnswered || verdict?.type === 'deny')
    if (isDenied) return [...chunks, { type: 'tool-output-denied', toolCallId }]
    return [...chunks, { type: 'tool-output-error', toolCallId, errorText, providerMetadata }]
  }

  return { has: (toolCallId) => states.has(toolCallId), call, request, awaitsOutcome, result }
}

/** The descriptor has the validated input, which is what an approval covers. */
function approvalChunk({ id, toolCallId, input, path, expiresAt }: PendingRequest): Chunk {
  const approvalDescriptor = { input: readable(input), path, expiresAt }
  return { type: 'tool-approval-request', approvalId: id, toolCallId, approvalDescriptor }
}

function verdictChunks({ type, id: approvalId, request }: Verdict, { denialReason }: ShownResult): Chunk[] {
  const response = { type: 'tool-approval-response', approvalId, approved: type === 'approve', reason: denialReason }
  return [approvalChunk(request), response]
}
