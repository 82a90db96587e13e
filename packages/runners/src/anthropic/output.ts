import type { HostedCall, Item, RunnerResult, Usage } from 'pawl'
import type { CallTracker, OpenCall } from '../wire/calls.ts'
import { digest } from '../wire/digest.ts'
import { cite, keep } from '../wire/items.ts'
import { asCount, asList, asText, defined, type Payload } from '../wire/json.ts'

/** One content block as it arrives. */
export interface Slot {
  block: Payload
  /** The input of a hosted call so far. */
  input: string
  call?: OpenCall
  hosted?: HostedCall
}

/** Citations split one answer into many text blocks, which make one message. */
function messageOf(blocks: Payload[], source: string): Item[] {
  const content = blocks.map((block) => block.text ?? '').join('')
  const item: Item = { type: 'message', role: 'assistant', content }
  if (blocks.length > 1 || blocks[0]?.citations?.length > 0) keep(item, source, { blocks, joined: digest(content) })
  cite(
    [item],
    blocks.flatMap((block) =>
      asList(block.citations).map((note) => ({ ...note, fileId: note.file_id, filename: note.document_title })),
    ),
  )
  return content ? [item] : []
}

function itemOf({ block, call, hosted }: Slot, tracker: CallTracker, source: string): Item {
  if (call) {
    const { type, id, name, input: _input, ...fields } = block
    const item = tracker.item(call)
    // The agent may have another name for one of the provider's tools.
    if (name !== item.name) fields.name = name
    if (fields.toolset_name) keep(item, source, { written: JSON.stringify(block.input ?? {}) })
    if (Object.keys(fields).length > 0) keep(item, source, { fields })
    return item
  }
  const isThinking = block.type === 'thinking' || block.type === 'redacted_thinking'
  const item: Item = isThinking ? { type: 'reasoning', text: asText(block.thinking) } : { type: 'opaque' }
  if (hosted && item.type === 'opaque') item.hosted = hosted
  // Thinking that was cut off before its signature would be refused.
  if (block.type !== 'thinking' || block.signature) keep(item, source, { block })
  return item
}

/** Converts a response's blocks, keeping what a later request needs to replay them. */
export function toItems(slots: Slot[], tracker: CallTracker, source: string): Item[] {
  const items: Item[] = []
  const texts: Payload[] = []
  for (const slot of slots) {
    // The model that takes over goes on in mid-sentence.
    if (slot.block.type === 'text' || (slot.block.type === 'fallback' && texts[0])) texts.push(slot.block)
    else items.push(...messageOf(texts.splice(0), source), itemOf(slot, tracker, source))
  }
  items.push(...messageOf(texts, source))
  // Hosted code names the files that it has made only in its result.
  const made = slots.flatMap(({ block }) => asList(block.content?.content).map(({ file_id }) => ({ fileId: file_id })))
  cite(items, made)
  return items
}

/** The blocks that stand once the model that wrote them has declined: its text, and its finished hosted calls. */
export function keptAfterFallback(slots: Slot[]): Slot[] {
  const answered = new Set(slots.map(({ block }) => block.tool_use_id).filter(Boolean))
  return slots.filter(
    ({ block }) => /^(text|fallback|compaction)$/.test(block.type) || answered.has(block.tool_use_id ?? block.id),
  )
}

/** Adds up usage, in which this API counts cached tokens apart from the rest of the input. */
function total(parts: Payload[]): Partial<Usage> {
  const sum = (field: string): number => parts.reduce((count, part) => count + asCount(part[field]), 0)
  const cachedInputTokens = sum('cache_read_input_tokens')
  const cacheWriteTokens = sum('cache_creation_input_tokens')
  const inputTokens = sum('input_tokens') + cachedInputTokens + cacheWriteTokens
  const forAnHour = parts.reduce((count, part) => count + asCount(part.cache_creation?.ephemeral_1h_input_tokens), 0)
  const written = defined({
    cacheWriteTokens: cacheWriteTokens || undefined,
    cacheWrite1hTokens: forAnHour || undefined,
  })
  return { inputTokens, outputTokens: sum('output_tokens'), cachedInputTokens, ...written }
}

/**
 * Converts usage. A response that took several passes, such as a compaction or an advisor's, lists them all in
 * `iterations`, while its own counts leave some out. Passes by a model other than `model` are also given apart.
 */
export function toUsage(wire: Payload, model: string, nameOf: (tool: string) => string): Omit<RunnerResult, 'items'> {
  const iterations = asList(wire.iterations)
  const counts = total(iterations.length > 0 ? iterations : [wire])
  const billed = Object.entries(wire.server_tool_use ?? {}).filter(([, count]) => asCount(count) > 0)
  if (billed[0])
    counts.hostedCalls = Object.fromEntries(
      billed.map(([field, count]) => [nameOf(field.replace(/_requests$/, '')), asCount(count)]),
    )
  const others = new Set(iterations.map((pass) => asText(pass.model)).filter((name) => name && name !== model))
  const shares = [...others].map((name) => [name, total(iterations.filter((pass) => pass.model === name))])
  return {
    usage: { ...counts, reasoningTokens: asCount(wire.output_tokens_details?.thinking_tokens) },
    usageByModel: shares.length > 0 ? Object.fromEntries(shares) : undefined,
  }
}
