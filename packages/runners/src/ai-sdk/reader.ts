import type { FinishReason, HostedCall, Item, RunnerContext, RunnerResult, Usage } from 'pawl'
import { abnormalEnd, cutShort } from '../wire/failures.ts'
import { finishReasonOf } from '../wire/finish-reason.ts'
import { argumentsText, trackCalls, type CallTracker, type OpenCall, type Restore } from '../wire/calls.ts'
import { cannotRun, fileMessage, hostedOutcome } from '../wire/hosted.ts'
import { cite, keep } from '../wire/items.ts'
import { asCount, asText, defined, parseJson, wireJson, type Payload } from '../wire/json.ts'
import { readMedia } from '../wire/media.ts'
import { deltaEmitter } from '../wire/paragraphs.ts'
import type { PartReader } from './attempt.ts'
import type { SdkTool } from './provider-tools.ts'

/** One piece of the model's output as it arrives. */
interface Slot {
  kind: string
  text: string
  call?: OpenCall
  /** The prompt part that replays something only the provider understands. */
  part?: Payload
  metadata?: Payload
  hosted?: HostedCall | undefined
  /** The provider's tool that `call` is of. */
  tool?: { id: string; name: string } | undefined
  /** The message for a file that the model has made. */
  file?: Item
  /** For text, the slot with which its message began. */
  first?: Slot
}

function endingOf(reason: Payload | string): FinishReason {
  const { unified, raw } = typeof reason === 'string' ? { unified: reason, raw: reason } : reason
  // Providers report a stream that just stops as a finish with no reason of its own.
  if (unified === 'unknown' || unified === 'interrupted' || (unified === 'other' && !raw)) throw cutShort()
  if (unified === 'error') throw abnormalEnd(raw ?? unified)
  return unified === 'other' ? finishReasonOf(raw) : finishReasonOf(unified, asText(raw))
}

/** Version 2 has flat numbers where later ones have objects. */
function toUsage({ usage, providerMetadata: metadata }: Payload): Partial<Usage> {
  const { inputTokens: input, outputTokens: output, raw = metadata?.anthropic?.usage, ...flat } = usage ?? {}
  const cost = metadata?.openrouter?.usage?.cost ?? parseFloat(metadata?.gateway?.cost)
  return defined({
    inputTokens: asCount(input?.total ?? input),
    outputTokens: asCount(output?.total ?? output),
    cachedInputTokens: asCount(input?.cacheRead ?? flat.cachedInputTokens),
    cacheWriteTokens: asCount(input?.cacheWrite ?? metadata?.anthropic?.cacheCreationInputTokens) || undefined,
    cacheWrite1hTokens: asCount(raw?.cache_creation?.ephemeral_1h_input_tokens) || undefined,
    reasoningTokens: asCount(output?.reasoning ?? flat.reasoningTokens),
    cost: Number.isFinite(cost) && cost >= 0 ? cost : undefined,
  })
}

/** Each version of the specification gives a file's contents in another way. */
function fileUrl({ mediaType, data }: Payload): string {
  if (data?.url) return `${data.url}`
  const contents: string | Uint8Array = data?.data ?? data
  const base64 =
    typeof contents === 'string' ? contents : btoa(Array.from(contents, (byte) => String.fromCharCode(byte)).join(''))
  return `data:${mediaType};base64,${base64}`
}

function hostedPart({ type, toolCallId, toolName, input, result, isError, kind, providerMetadata }: Payload): Payload {
  const common = { type, toolCallId, toolName, providerOptions: providerMetadata }
  if (type === 'custom') return { ...common, kind }
  if (type === 'tool-call') return { ...common, input: parseJson(input) ?? {}, providerExecuted: true }
  return { ...common, output: { type: isError ? 'error-json' : 'json', value: result } }
}

/** Parts come with metadata in pieces, such as an id at the start and a signature at the end. */
function addMetadata(slot: Slot, metadata: Payload | undefined): void {
  for (const [provider, fields] of Object.entries(metadata ?? {})) {
    slot.metadata = { ...slot.metadata, [provider]: { ...slot.metadata?.[provider], ...fields } }
  }
}

/** Citations split one answer into many parts. Parts with ids or phases of their own stay apart. */
function firstOfMessage(slot: Slot, previous: Slot | undefined): Slot {
  const isApart = wireJson([slot.metadata, previous?.metadata]).includes('"itemId"')
  return (!isApart && previous?.first) || slot
}

function isKept({ kind, text }: Slot): boolean {
  return kind !== 'text' || text !== ''
}

function toItems(slots: Slot[], tracker: CallTracker, source: string): Item[] {
  const items: Item[] = []
  for (const slot of slots) {
    const { kind, text, call, part, metadata, first, hosted, tool, file } = slot
    const last = items.at(-1)
    // Gemini can put the signature of an answer on an empty part after it.
    const signsLast =
      last?.type === 'message' && typeof last.content === 'string' && /signature/i.test(wireJson(metadata))
    if (!isKept(slot) && !signsLast) continue
    if (file) items.push(file)
    else if (kind !== 'text')
      items.push(call ? tracker.item(call) : part ? { type: 'opaque', hosted } : { type: 'reasoning', text })
    else if (first !== slot && last?.type === 'message') last.content += text
    else items.push({ type: 'message', role: 'assistant', content: text })
    keep(items.at(-1), source, { part, tool, metadata: metadata ?? (kind === 'reasoning' ? {} : undefined) })
  }
  // Providers leave undefined fields in metadata, and a thread holds only JSON.
  return JSON.parse(JSON.stringify(items))
}

/** Reads one stream. */
export function partReader(
  emit: RunnerContext['emit'],
  restore: Restore,
  source: string,
  provided: SdkTool[],
  onWarning: (warning: Payload) => void,
): PartReader {
  let tracker = trackCalls(emit, restore, source)
  let emitText = deltaEmitter(emit, 'text.delta')
  const emitReasoning = deltaEmitter(emit, 'reasoning.delta')
  let slots: Slot[] = []
  let usage: Partial<Usage> | undefined
  const open = new Map<string, Slot>()
  const sources: Payload[] = []
  let model = ''

  function slotFor(kind: string, id: unknown, part: Payload): Slot {
    const key = `${kind} ${id}`
    let slot = open.get(key)
    if (!slot) {
      const own = provided.find(({ wire }) => wire.name === part.toolName)
      if (kind === 'tool' && own?.wire.id.startsWith('openai.computer')) throw cannotRun('computer_call')
      if (kind === 'tool' && own?.hosted) throw cannotRun(`call of "${own.name}"`)
      const call = kind === 'tool' ? tracker.open(id, own?.name ?? part.toolName) : undefined
      slot = { kind, text: '', call, tool: own && { id: own.wire.id, name: own.wire.name } }
      open.set(key, slot)
      slots.push(slot)
    }
    addMetadata(slot, part.providerMetadata)
    // An id may be used again once its part has ended.
    if (part.type === `${kind}-end` || part.type === 'tool-call') open.delete(key)
    return slot
  }

  function stream(kind: string, part: Payload): void {
    const slot = slotFor(kind, part.id, part)
    const delta = asText(part.delta)
    slot.text += delta
    // Anthropic's package passes off a summary of the history as text.
    if (slot.metadata?.anthropic?.type === 'compaction') {
      slot.kind = 'hosted'
      slot.part = { type: 'text', text: slot.text, providerOptions: slot.metadata }
    } else if (delta && kind === 'reasoning') emitReasoning(delta, slot)
    else if (delta) {
      slot.first ??= firstOfMessage(slot, slots.slice(0, slots.lastIndexOf(slot)).findLast(isKept))
      emitText(delta, slot.first)
    }
  }

  function addHosted(part: Payload): void {
    if (part.preliminary) return
    const { type, toolCallId: id, toolName: name, input, result, isError } = part
    const isImage =
      type === 'tool-result' &&
      !isError &&
      provided.some(({ wire }) => wire.name === name && wire.id === 'openai.image_generation')
    const said =
      type === 'tool-call'
        ? { arguments: argumentsText(input) || '{}' }
        : { outcome: hostedOutcome(isImage ? null : result, isError && (result ?? 'failed')) }
    const hosted = type === 'custom' ? undefined : JSON.parse(JSON.stringify({ id, name, ...said }))
    slots.push({ kind: 'hosted', text: '', part: hostedPart(part), hosted })
    if (hosted) emit({ type: 'tool.hosted', ...hosted })
    if (isImage)
      addFile(
        {
          mediaType: readMedia({ type: 'image', url: `data:image/png;base64,${result.result}` }).mediaType,
          data: result.result,
        },
        false,
      )
  }

  /** A hosted tool's file goes back in that tool's result. */
  function addFile(part: Payload, isFile: boolean): void {
    const file = fileMessage(fileUrl(part), asText(part.mediaType))
    keep(file, source, { isFile })
    slots.push({ kind: 'file', text: '', file, metadata: part.providerMetadata })
  }

  /** Another model takes over from a Claude that has declined. Only its text and its finished hosted calls stand. */
  function fallBack(part: Payload): void {
    model = asText(part.providerMetadata?.anthropic?.to?.model) || model
    const answered = new Set(slots.map(({ hosted }) => hosted?.outcome && hosted.id))
    const kept = slots.filter(({ kind, hosted }) =>
      hosted ? answered.has(hosted.id) : kind === 'text' || kind === 'hosted',
    )
    // The marker goes before the last text, which the next model goes on with.
    const marker: Slot = { kind: 'hosted', text: '', part: hostedPart(part) }
    const isWhole = kept.length === slots.length
    slots = kept.toSpliced(kept.findLastIndex(({ kind }) => kind !== 'text') + 1, 0, marker)
    if (isWhole) return
    emit({ type: 'restart' })
    tracker = trackCalls(emit, restore, source)
    emitText = deltaEmitter(emit, 'text.delta')
    for (const [at, slot] of slots.entries()) {
      if (slot.hosted) emit({ type: 'tool.hosted', ...slot.hosted })
      if (slot.first) emitText(slot.text, (slot.first = firstOfMessage(slot, slots.slice(0, at).findLast(isKept))))
    }
  }

  function finish(part: Payload): RunnerResult {
    usage = toUsage(part)
    const finishReason = endingOf(part.finishReason)
    const items = toItems(slots, tracker, source)
    cite(items, sources)
    keep(items.at(-1), source, { container: part.providerMetadata?.anthropic?.container?.id })
    return { items, finishReason, model, usage }
  }

  function take(part: Payload): RunnerResult | undefined {
    const [, kind] = /^(text|reasoning)-(?:start|delta|end)$/.exec(part.type) ?? []
    if (kind) return void stream(kind, part)
    switch (part.type) {
      case 'tool-input-start':
        if (part.providerExecuted) emit({ type: 'tool.hosted', id: part.id, name: part.toolName })
        else slotFor('tool', part.id, part)
        break
      case 'tool-input-delta':
        if (open.has(`tool ${part.id}`)) tracker.append(slotFor('tool', part.id, part).call!, asText(part.delta))
        break
      case 'tool-call':
        if (part.providerExecuted) addHosted(part)
        else tracker.close(slotFor('tool', part.toolCallId, part).call!, argumentsText(part.input))
        break
      case 'tool-result':
      case 'custom':
        if (part.kind === 'anthropic.fallback') fallBack(part)
        else addHosted(part)
        break
      case 'tool-approval-request':
        throw cannotRun('mcp_approval_request')
      case 'file':
        addFile(part, true)
        break
      case 'stream-start':
        for (const warning of part.warnings ?? []) onWarning(warning)
        break
      case 'source':
        sources.push({ ...part, fileId: Object.values<Payload>(part.providerMetadata ?? {})[0]?.fileId })
        break
      case 'response-metadata':
        model = asText(part.modelId) || model
        break
      case 'error':
        throw part.error
      case 'finish':
        return finish(part)
    }
    return undefined
  }

  return { take, spent: () => ({ usage, model }) }
}
