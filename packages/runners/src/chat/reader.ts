import type { FinishReason, HostedCall, Item, RunnerContext, RunnerResult, ToolDefinition } from 'pawl'
import type { ResponseReader } from '../transport/read-body.ts'
import { trackCalls, type CallTracker, type Restore } from '../wire/calls.ts'
import { Reported } from '../wire/failures.ts'
import { finishReasonOf } from '../wire/finish-reason.ts'
import { fileMessage, hostedOutcome } from '../wire/hosted.ts'
import { cite, keep } from '../wire/items.ts'
import { asList, asText, type Payload } from '../wire/json.ts'
import { openAiUsage } from '../wire/openai-usage.ts'
import { paragraphBreak } from '../wire/paragraphs.ts'
import type { OfferedTool } from '../wire/provider-tools.ts'
import { callDeltaReader, type ChatCall } from './call-deltas.ts'
import { addDetail, replayableDetails } from './reasoning-details.ts'

/** Perplexity lists bare URLs in `citations`, and gives titles in `search_results`. */
function listedSources({ citations, search_results: results }: Payload): Payload[] {
  const urls: unknown[] = Array.isArray(citations) ? citations : []
  return [...urls.map((url) => ({ url })), ...asList(results)]
}

/** Reads one Chat Completions response. */
export function chatReader(
  emit: RunnerContext['emit'],
  restore: Restore,
  source: string,
  tools: readonly ToolDefinition[],
  offered: OfferedTool[],
): ResponseReader<RunnerResult> {
  const calls: ChatCall[] = []
  let tracker: CallTracker | undefined
  let readCall: (delta: Payload) => void
  const text: string[] = []
  const hosted = new Map<unknown, HostedCall>()
  const images: Item[] = []
  let reasoning = ''
  let reasoningField: string | undefined
  let details: Payload[] | undefined
  let summary: Payload | undefined
  let extra: unknown
  const annotations: Payload[] = []
  let listed: Payload[] = []
  let finishReason: FinishReason | undefined
  let answered = false
  let usage: Payload | undefined
  let model = ''

  function say(delta: unknown): void {
    if (!delta || typeof delta !== 'string') return
    text.push(delta)
    emit({ type: 'text.delta', delta })
  }

  function think(delta: unknown, field: string): boolean {
    if (!delta || typeof delta !== 'string') return false
    reasoning += delta
    reasoningField ??= field
    emit({ type: 'reasoning.delta', delta })
    return true
  }

  /** OpenRouter numbers the summaries of a model's reasoning, and sends nothing between them. */
  function separateSummaries(pieces: Payload[]): void {
    const next = pieces.find(({ type }) => type === 'reasoning.summary')
    if (!next) return
    if (summary && summary.index !== next.index) think(paragraphBreak, '')
    summary = next
  }

  /** Groq lists each call that it runs, and lists it again with its output. */
  function readHosted({ index, type, name = type, arguments: input, output }: Payload): void {
    const id = hosted.get(index)?.id ?? crypto.randomUUID()
    const own = offered.find(({ definition }) => /search/.test(definition.type) === /search|browser/.test(name))
    const call: HostedCall = { id, name: own?.name ?? asText(name), arguments: asText(input) || '{}' }
    if (output != null) call.outcome = hostedOutcome(output)
    hosted.set(index, call)
    emit({ type: 'tool.hosted', ...call })
  }

  function readDelta(delta: Payload): void {
    if (delta.reasoning_details) separateSummaries(asList(delta.reasoning_details))
    // Some servers send the same text under two names.
    const thought =
      think(delta.reasoning_content, 'reasoning_content') ||
      think(delta.reasoning, 'reasoning') ||
      think(delta.reasoning_text, 'reasoning_text')
    if (delta.reasoning_details) {
      details ??= []
      for (const piece of asList(delta.reasoning_details)) {
        if (!thought) think(piece.text ?? piece.summary, '')
        addDetail(details, piece)
      }
    }
    if (Array.isArray(delta.content)) {
      for (const part of asList(delta.content)) {
        for (const inner of asList(part.thinking)) think(inner.text, 'content')
        if (part.type === 'text') say(part.text)
      }
    }
    say(delta.content)
    say(delta.refusal)
    if (delta.annotations) annotations.push(...asList(delta.annotations).map((note) => note.url_citation ?? note))
    if (delta.executed_tools) asList(delta.executed_tools).forEach(readHosted)
    for (const { image_url: image } of delta.images ? asList(delta.images) : []) {
      if (asText(image?.url))
        images.push(fileMessage(image.url, /^data:(image\/\w+)/.exec(image.url)?.[1] ?? 'image/png'))
    }
    extra = delta.extra_content ?? extra
    if (!delta.tool_calls) return
    if (!tracker) readCall = callDeltaReader((tracker = trackCalls(emit, restore, source)), calls, tools)
    asList(delta.tool_calls).forEach(readCall)
  }

  function read(chunk: Payload, isWholeBody: boolean): void {
    const choice = chunk.choices?.[0]
    usage = chunk.usage ?? choice?.usage ?? chunk.x_groq?.usage ?? usage
    model ||= asText(chunk.model)
    if (chunk.citations ?? chunk.search_results) listed = listedSources(chunk)
    if (!choice || choice.index > 0) return
    answered = true
    if (choice.error) throw new Reported(choice.error)
    // Qwen writes "null" until it has a reason. A later "stop" must not hide that the response was cut.
    if (asText(choice.finish_reason) && choice.finish_reason !== 'null' && (finishReason ?? 'stop') === 'stop') {
      finishReason = finishReasonOf(choice.finish_reason, asText(choice.native_finish_reason))
    }
    const { delta, message } = choice
    // Some servers put an empty delta in a whole body, or repeat in a message what they have streamed.
    if (message && (isWholeBody || !(delta || text[0] || calls[0]))) {
      // Each call of a whole message is a call of its own, whatever its id and index.
      readDelta({ ...message, tool_calls: asList(message.tool_calls).map((call, index) => ({ ...call, index })) })
      if (isWholeBody) finishReason ??= 'stop'
    } else if (delta) readDelta(delta)
  }

  function end(sawDone: boolean): RunnerResult | undefined {
    if (!finishReason && !(sawDone && answered)) return undefined
    finishReason ??= 'stop'
    const items: Item[] = []
    if (reasoning) items.push({ type: 'reasoning', text: reasoning })
    keep(items[0], source, { field: reasoningField })
    for (const call of hosted.values()) items.push({ type: 'opaque', hosted: call })
    items.push(...images)
    if (text[0]) items.push({ type: 'message', role: 'assistant', content: text.join('') })
    for (const { call, extra: extra_content } of calls) {
      // Some servers open a call that they never fill in.
      if (!call.name && (!call.text || finishReason !== 'stop')) continue
      items.push(tracker!.item(call))
      keep(items.at(-1), source, { extra_content })
    }
    if (details) keep(items[0], source, { reasoning_details: replayableDetails(details) })
    keep(items[0], source, { message_extra_content: extra })
    cite(items, [...listed, ...annotations])
    return { items, finishReason, ...spent() }
  }

  const spent = () => ({ model, usage: openAiUsage(usage, 'prompt', 'completion') })

  return { event: (chunk) => read(chunk, false), json: (body) => read(body, true), spent, end }
}
