import type { FinishReason, RunnerContext, RunnerResult } from 'pawl'
import type { ResponseReader } from '../transport/read-body.ts'
import type { Spent } from '../wire/attempts.ts'
import { argumentsText, trackCalls, type Restore } from '../wire/calls.ts'
import { abnormalEnd, Reported } from '../wire/failures.ts'
import { finishReasonOf } from '../wire/finish-reason.ts'
import { cannotRun } from '../wire/hosted.ts'
import { asList, asText, type Payload } from '../wire/json.ts'
import { openAiUsage } from '../wire/openai-usage.ts'
import { deltaEmitter, paragraphBreak } from '../wire/paragraphs.ts'
import { itemText, toItems, type Slot } from './output.ts'
import { ownArguments, waitsForAnswer, type ProviderCalls } from './provider-calls.ts'

function endingOf({ status, error, incomplete_details: details }: Payload): FinishReason {
  if (error) throw new Reported(error)
  if (status !== 'completed' && status !== 'incomplete') throw abnormalEnd(`${status}`)
  const ending = finishReasonOf(asText(details?.reason) || status)
  return status === 'incomplete' && ending === 'stop' ? 'length' : ending
}

/** Reads one response of the Responses API. */
export function responsesReader(
  emit: RunnerContext['emit'],
  restore: Restore,
  source: string,
  providerCalls: ProviderCalls,
): ResponseReader<RunnerResult> {
  const tracker = trackCalls(emit, restore, source)
  const emitText = deltaEmitter(emit, 'text.delta')
  const emitReasoning = deltaEmitter(emit, 'reasoning.delta')
  const byKey = new Map<unknown, Slot>()
  const finished = new Set<Slot>()
  let slots: Slot[] = []
  let result: RunnerResult | undefined
  let spent: Spent

  function open(item: Payload, index?: unknown): Slot {
    const slot: Slot = { item, streamed: '' }
    if (item.type === 'function_call') slot.call = tracker.open(item.call_id || item.id, item.name)
    else reportHosted(slot, false)
    for (const key of [index, item.id, item.call_id]) if (key != null) byKey.set(key, slot)
    slots.push(slot)
    return slot
  }

  function reportHosted(slot: Slot, isDone: boolean): void {
    slot.hosted = providerCalls.hosted(slot.item, isDone)
    if (slot.hosted) emit({ type: 'tool.hosted', ...slot.hosted })
  }

  /** A proxy may change ids from event to event, and llama.cpp sends no index. */
  function find(index: unknown, type: unknown, ...ids: unknown[]): Slot | undefined {
    const keys = index == null ? ids : [index]
    return keys.map((key) => byKey.get(key)).find((slot) => slot && slot.item.type === type)
  }

  function slotOfItem(item: Payload, index: unknown): Slot {
    const slot = find(index, item.type, item.id, item.call_id)
    const isAnother = slot && finished.has(slot) && (slot.item.id !== item.id || slot.item.call_id !== item.call_id)
    return slot && !isAnother ? slot : open(item, index)
  }

  function slotOfDelta({ output_index: index, item_id: id }: Payload, type: string): Slot | undefined {
    const slot = byKey.get(index ?? id) ?? (index == null ? slots.at(-1) : undefined)
    if (slot?.item.type === type) return slot
    return type === 'function_call' ? undefined : open({ type, id }, index)
  }

  function stream(slot: Slot | undefined, delta: string): void {
    if (!slot || !delta) return
    if (slot.call) return tracker.append(slot.call, delta)
    slot.streamed += delta
    if (slot.item.type === 'message') emitText(delta, slot)
    else emitReasoning(delta, slot)
  }

  function streamReasoning(payload: Payload): void {
    const slot = slotOfDelta(payload, 'reasoning')
    if (!slot || !asText(payload.delta)) return
    const part = `${payload.summary_index} ${payload.content_index}`
    if (slot.streamed && slot.part !== part) stream(slot, paragraphBreak)
    slot.part = part
    stream(slot, payload.delta)
  }

  function finish(slot: Slot, item: Payload): void {
    slot.item = item
    finished.add(slot)
    const ownName = providerCalls.ownName(item)
    if (ownName) tracker.close((slot.call ??= tracker.open(item.call_id || item.id, ownName)), ownArguments(item))
    else if (slot.call) {
      slot.call.name ||= asText(item.name)
      tracker.close(slot.call, argumentsText(item.arguments))
    } else if (item.type === 'message' || item.type === 'reasoning') {
      const text = itemText(item)
      if (text.startsWith(slot.streamed)) stream(slot, text.slice(slot.streamed.length))
    } else reportHosted(slot, true)
  }

  function complete(response: Payload): true {
    spent = { model: asText(response.model), usage: openAiUsage(response.usage, 'input', 'output') }
    const finishReason = endingOf(response)
    const output = asList(response.output)
    // The final copy only fills gaps: its encrypted content is not the one to replay, and its ids may differ.
    if (output.length >= slots.length) {
      const known = [...slots]
      const sameOrder = known.every((slot, at) => slot.item.type === output[at]!.type)
      const listed = output.map((item, at) => {
        const slot = (sameOrder ? known[at] : find(undefined, item.type, item.id, item.call_id)) ?? open(item)
        if (!finished.has(slot)) finish(slot, item)
        return slot
      })
      slots = [...new Set([...listed, ...known])]
    }
    for (const slot of slots) if (slot.call && !slot.call.text) finish(slot, slot.item)
    const waiting = slots.find((slot) => !slot.call && waitsForAnswer(slot, slots))
    if (waiting && finishReason === 'stop') throw cannotRun(waiting.item.type)
    // Some gateways call a response completed although one of its calls was cut.
    const isCut = finishReason === 'stop' && slots.some(({ call, item }) => call && item.status === 'incomplete')
    result = {
      items: toItems(slots, tracker, source),
      finishReason: isCut ? 'length' : finishReason,
      ...spent,
    }
    return true
  }

  function event(payload: Payload): boolean | void {
    const { type, item, output_index: index } = payload
    switch (type) {
      case 'response.output_text.delta':
      case 'response.refusal.delta':
        return stream(slotOfDelta(payload, 'message'), asText(payload.delta))
      case 'response.reasoning_summary_text.delta':
      case 'response.reasoning_text.delta':
        return streamReasoning(payload)
      case 'response.function_call_arguments.delta':
        return stream(slotOfDelta(payload, 'function_call'), asText(payload.delta))
      case 'response.function_call_arguments.done': {
        const call = slotOfDelta(payload, 'function_call')?.call
        return call && payload.arguments ? tracker.close(call, argumentsText(payload.arguments)) : undefined
      }
      case 'response.output_item.added':
        // The encrypted content of this copy may be partial.
        return void open({ ...item, encrypted_content: undefined }, index)
      case 'response.output_item.done':
        return finish(slotOfItem(item, index), item)
      case 'response.completed':
      case 'response.incomplete':
      case 'response.failed': {
        const status = type === 'response.completed' ? payload.response?.status : undefined
        return complete({ ...payload.response, status: status ?? type.slice('response.'.length) })
      }
    }
  }

  return {
    event,
    json: (body) => body.output && complete({ status: 'completed', ...body }),
    spent: () => spent,
    end: () => result,
  }
}
