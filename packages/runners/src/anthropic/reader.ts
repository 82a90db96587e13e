import { RunnerError, type HostedCall, type RunnerContext, type RunnerResult } from 'pawl'
import { malformed } from '../wire/failures.ts'
import type { ResponseReader } from '../transport/read-body.ts'
import { argumentsText, trackCalls, type Restore } from '../wire/calls.ts'
import { finishReasonOf } from '../wire/finish-reason.ts'
import { cannotRun } from '../wire/hosted.ts'
import { keep } from '../wire/items.ts'
import { asList, asText, parseJson, type Payload } from '../wire/json.ts'
import { deltaEmitter } from '../wire/paragraphs.ts'
import type { OfferedTool } from '../wire/provider-tools.ts'
import { keptAfterFallback, toItems, toUsage, type Slot } from './output.ts'
import { hostedResult, isHostedCall, toolOf } from './provider-tools.ts'

function withoutNulls(fields: Payload | undefined): Payload {
  return Object.fromEntries(Object.entries(fields ?? {}).filter(([, value]) => value !== null))
}

/** Reads one response of the Messages API. */
export function messagesReader(
  emit: RunnerContext['emit'],
  restore: Restore,
  source: string,
  offered: OfferedTool[],
): ResponseReader<RunnerResult> {
  let tracker = trackCalls(emit, restore, source)
  let emitText = deltaEmitter(emit, 'text.delta')
  let emitReasoning = deltaEmitter(emit, 'reasoning.delta')
  let slots: Slot[] = []
  const byIndex = new Map<unknown, Slot>()
  let message: Payload | undefined
  let usage: Payload = {}
  let stopped = false
  /** Neighbouring text blocks make one message, so only a block of another type starts the next. */
  let otherBlocks = 0

  function stream(block: Payload, field: 'text' | 'thinking', delta: string): void {
    if (block.type !== field || !delta) return
    block[field] += delta
    if (field === 'text') emitText(delta, otherBlocks)
    else emitReasoning(delta, block)
  }

  const nameOf = (block: Payload): string => toolOf(block, offered)?.name ?? asText(block.name)

  function reportHosted(slot: Slot, call: HostedCall): void {
    emit({ type: 'tool.hosted', ...(slot.hosted = call) })
  }

  /** Another model takes over from one that has declined, whose calls must not run. Listeners get again what stands. */
  function fallBack({ to }: Payload): void {
    message = { ...message, model: to?.model ?? message?.model }
    const kept = keptAfterFallback(slots)
    if (kept.length === slots.length) return
    emit({ type: 'restart' })
    tracker = trackCalls(emit, restore, source)
    emitText = deltaEmitter(emit, 'text.delta')
    emitReasoning = deltaEmitter(emit, 'reasoning.delta')
    slots = []
    for (const { block } of kept) close(open(block, undefined))
  }

  function begin(start: Payload, index: unknown): Slot {
    if (start.type === 'fallback') fallBack(start)
    return open(start, index)
  }

  function open(start: Payload, index: unknown): Slot {
    const slot: Slot = { block: { ...start }, input: '' }
    const { type } = start
    if (type !== 'text' && type !== 'fallback') otherBlocks++
    if (type === 'tool_use' && toolOf(start, offered)?.hosted) throw cannotRun(`call of "${nameOf(start)}"`)
    if (type === 'tool_use') slot.call = tracker.open(start.id, nameOf(start))
    else if (isHostedCall(start)) reportHosted(slot, { id: asText(start.id), name: nameOf(start) })
    else if (start.tool_use_id) {
      // The call may have come in an earlier response.
      const call = slots.findLast(({ block }) => block.id === start.tool_use_id)?.hosted
      reportHosted(slot, hostedResult(start, call?.name ?? nameOf({ name: `${type}`.replace(/_tool_result$/, '') })))
    }
    if (type === 'text' || type === 'thinking') {
      slot.block[type] = ''
      stream(slot.block, type, asText(start[type]))
    }
    slots.push(slot)
    byIndex.set(index, slot)
    return slot
  }

  function extend(slot: Slot | undefined, { type, ...delta }: Payload): void {
    if (!slot) throw malformed('a delta belongs to no block.')
    const { block, call } = slot
    if (type === 'text_delta') stream(block, 'text', asText(delta.text))
    else if (type === 'thinking_delta') stream(block, 'thinking', asText(delta.thinking))
    else if (type === 'input_json_delta' && call && !block.toolset_name)
      tracker.append(call, asText(delta.partial_json))
    else if (type === 'input_json_delta') slot.input += asText(delta.partial_json)
    else if (type === 'signature_delta') block.signature = asText(block.signature) + asText(delta.signature)
    else if (type === 'citations_delta') (block.citations ??= []).push(delta.citation)
    else if (type === 'compaction_delta')
      Object.assign(block, delta, { content: asText(block.content) + asText(delta.content) })
  }

  /** A call with no deltas has all of its input in the start of its block. */
  function close(slot: Slot | undefined): void {
    if (!slot) return
    const { block, input, call, hosted } = slot
    if (input) block.input = parseJson(input) ?? block.input
    if (hosted && isHostedCall(block) && !hosted.arguments)
      reportHosted(slot, { ...hosted, arguments: input || argumentsText(block.input) || '{}' })
    // A toolset is one tool to the agent, so its arguments say which member is called.
    if (call && !call.text)
      tracker.close(call, argumentsText(block.toolset_name ? { name: block.name, input: block.input } : block.input))
  }

  function start(first: Payload): void {
    if (message && message.id !== first.id) throw malformed('a second message began inside the first.')
    if (message) return
    message = first
    usage = withoutNulls(first.usage)
    asList(first.content).forEach((block, index) => close(begin(block, index)))
  }

  function event(payload: Payload): boolean | void {
    switch (payload.type) {
      case 'content_block_delta':
        return extend(byIndex.get(payload.index), payload.delta)
      case 'content_block_start':
        return void begin(payload.content_block, payload.index)
      case 'content_block_stop':
        return close(byIndex.get(payload.index))
      case 'message_start':
        return start(payload.message)
      case 'message_delta':
        message = { ...message, ...withoutNulls(payload.delta) }
        usage = { ...usage, ...withoutNulls(payload.usage) }
        return
      case 'message_stop':
        return (stopped = true)
    }
  }

  function json(body: Payload): void {
    stopped = Array.isArray(body.content)
    start(body)
  }

  function end(): RunnerResult | undefined {
    if (!stopped || !message) return undefined
    if (message.stop_reason === 'schema_enforcement_failed') {
      throw new RunnerError('The model could not keep to a schema (schema_enforcement_failed).', {
        kind: 'protocol',
        retryable: true,
      })
    }
    slots.forEach(close)
    const items = toItems(slots, tracker, source)
    const finishReason = finishReasonOf(asText(message.stop_reason) || 'end_turn')
    keep(items.at(-1), source, { paused: finishReason === 'continue' || undefined, container: message.container?.id })
    return { items, finishReason, ...spent() }
  }

  function spent(): Omit<RunnerResult, 'items'> | undefined {
    const model = asText(message?.model)
    return message && { model, ...toUsage(usage, model, (name) => nameOf({ name })) }
  }

  return { event, json, spent, end }
}
