import type { Item, RunnerContext, ToolResultItem } from 'pawl'
import { replayedCall, replayedInput, replayedName } from '../wire/calls.ts'
import { wireId } from '../wire/digest.ts'
import { isBlank, isFailure, isFromModel, noText, ownData, resultParts, resultText, textOf } from '../wire/items.ts'
import { isPayload, type Payload } from '../wire/json.ts'
import { promptPart, type Target } from './media.ts'
import { providerOutput, type SdkTool } from './provider-tools.ts'

function resultOutput(result: ToolResultItem, target: Target): Payload {
  if (!result.ok) return { type: isFailure(result) ? 'error-text' : 'text', value: result.error }
  const parts = resultParts(result)
  if (parts) return { type: 'content', value: parts.map((part) => promptPart(part, target, true)) }
  return { type: 'text', value: resultText(result) }
}

/** `calls` has what was stored with each call so far. One of a provider's `tool` goes back in that tool's form. */
function partsOf(item: Item, target: Target, calls: Map<string, Payload>, provided: SdkTool[]): Payload[] {
  const data = ownData(item, target.source)
  const providerOptions = data.metadata
  switch (item.type) {
    case 'message': {
      const { role, content } = item
      if (role === 'user' && isBlank(content)) return [{ type: 'text', text: noText }]
      if (typeof content !== 'string' && (role === 'user' || data.isFile)) {
        // Claude refuses blank text, as beside a photo that was sent without words.
        return content
          .filter((part) => !isBlank([part]))
          .map((part) => ({
            ...promptPart(part, target, false),
            ...(providerOptions && { providerOptions }),
          }))
      }
      const text: string = data.written ?? textOf(content)
      return text ? [{ type: 'text', text, providerOptions }] : []
    }
    case 'reasoning':
      return item.provider?.source === target.source ? [{ type: 'reasoning', text: item.text, providerOptions }] : []
    case 'tool_call': {
      const { name, arguments: input } = replayedCall(item, target.source)
      const toolCallId = wireId(item.id, target.callId)
      // A package takes any call of this name for its own tool's, such as the repeat of a background call.
      calls.set(item.id, {
        tool: data.tool ?? provided.find(({ wire, hosted }) => !hosted && wire.name === name)?.wire,
      })
      return [
        {
          type: 'tool-call',
          toolCallId,
          toolName: data.tool?.name ?? name,
          input: replayedInput(input),
          providerOptions,
        },
      ]
    }
    case 'tool_result': {
      const { id, name: toolName = replayedName(item.toolName) } = calls.get(item.toolCallId)?.tool ?? {}
      const output = providerOutput(id, item) ?? resultOutput(item, target)
      return [{ type: 'tool-result', toolCallId: wireId(item.toolCallId, target.callId), toolName, output }]
    }
    case 'opaque':
      return data.part ? [data.part] : []
  }
}

/** `items` without a hosted call that has no result although the user has spoken since, or a result that has lost its call. */
function withoutHalfCalls(items: readonly Item[], source: string): Item[] {
  const idsOf = (type: string): Set<unknown> =>
    new Set(
      items.map((item) => ownData(item, source).part).flatMap((part) => (part?.type === type ? part.toolCallId : [])),
    )
  const [called, answered] = [idsOf('tool-call'), idsOf('tool-result')]
  const lastSpoken = items.findLastIndex((item) => item.type === 'message' && !isFromModel(item))
  return items.filter((item, at) => {
    const id = ownData(item, source).part?.toolCallId
    return !id || (called.has(id) && (answered.has(id) || at > lastSpoken))
  })
}

/** A copy without unpaired surrogates, which slicing a string leaves and many providers refuse. */
function wellFormed(value: unknown): any {
  if (typeof value === 'string') return value.toWellFormed()
  if (Array.isArray(value)) return value.map(wellFormed)
  if (!isPayload(value) || value instanceof URL) return value
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key.toWellFormed(), wellFormed(field)]))
}

/** The conversation as an AI SDK prompt. */
export function toPrompt({ instructions, items }: RunnerContext, target: Target, provided: SdkTool[]): Payload[] {
  const prompt: Payload[] = instructions ? [{ role: 'system', content: instructions }] : []
  const calls = new Map<string, Payload>()
  for (const item of withoutHalfCalls(items, target.source)) {
    const last = prompt.at(-1)
    // Several providers take system messages only at the start, so a later one goes as the user's.
    if (item.type === 'message' && item.role === 'system' && (last?.role ?? 'system') === 'system') {
      prompt.push({ role: 'system', content: textOf(item.content) })
      continue
    }
    const role = isFromModel(item) ? 'assistant' : item.type === 'tool_result' ? 'tool' : 'user'
    const content = partsOf(item, target, calls, provided)
    if (role !== 'user' && last?.role === role) last.content.push(...content)
    else if (content.length > 0) prompt.push({ role, content })
  }
  return wellFormed(prompt)
}
