import type {
  HostedCall,
  Item,
  OpaqueItem,
  MessageItem,
  ReasoningItem,
  RunnerContext,
  RunnerResult,
  Source,
  ToolCallItem,
} from 'pawl'
import { argumentsText, trackCalls, type OpenCall } from './calls.ts'
import { restoreAnswer } from './answer.ts'
import { cite, keep } from './items.ts'
import { asText, defined, type Payload } from './json.ts'
import { deltaEmitter } from './paragraphs.ts'

/** The options of `responseBuilder()`. */
export interface ResponseBuilderOptions {
  /** Marks the data given to `keep` and `opaque` as this runner's own. Defaults to `custom`. */
  source?: string | undefined
  /** Maps a call's arguments back to its tool's own schema, as the `restore` of `rewriteSchema` does. */
  restoreArguments?: ((toolName: string, json: string) => string) | undefined
  /** Maps the last message back to the agent's `output` schema, as the `restore` of `outputSchemaFor` does. */
  restoreAnswer?: ((json: string) => string) | undefined
}

/** A call whose arguments come in pieces. */
export type StreamedCall = {
  append(delta: unknown): void
  /** Says that the arguments are whole. Only a call with none needs it to start early. */
  close(): void
}

/** Collects one response. Its methods take a provider's fields as they come: a delta that is not text is ignored. */
export interface ResponseBuilder {
  /** Adds to the open message, or opens one. Listeners get a blank line between two messages. */
  text(delta: unknown): void
  /** Adds to the open reasoning item, or opens one. */
  reasoning(delta: unknown): void
  /** Adds a whole call. `input` is an object or its JSON text. A missing or repeated id is replaced. */
  call(id: unknown, name: unknown, input: unknown): void
  /** Adds a call whose arguments will follow. */
  startCall(id: unknown, name: unknown): StreamedCall
  /** Adds an item that only this provider understands, such as a call that it runs itself, or that call's outcome. */
  opaque(data: Payload, hosted?: HostedCall): void
  /** Adds provider data, such as a signature, to the item last written to. With no item yet, it makes an opaque one. */
  keep(data: Payload): void
  /** Closes the open message and reasoning item, as a call or an opaque item also does. */
  split(): void
  /** Adds a source to the last message. Repeats are left out. A `file` needs no `url`. */
  cite(url: unknown, title?: unknown, file?: { fileId?: unknown; filename?: unknown }): void
  /** Marks the response as complete. If it is called again, the fields that are then set replace the earlier ones. */
  finish(details?: Omit<RunnerResult, 'items'>): void
  /** The result, or `undefined` if `finish` has not been called. It suits a reader's `end`. */
  result(): RunnerResult | undefined
}

/** Turns deltas of text, reasoning and calls into events for `emit`, and into a `RunnerResult`. */
export function responseBuilder(emit: RunnerContext['emit'], options: ResponseBuilderOptions = {}): ResponseBuilder {
  const { source = 'custom', restoreArguments = (_name, json) => json } = options
  const tracker = trackCalls(emit, restoreArguments, source)
  const emitText = deltaEmitter(emit, 'text.delta')
  const items: Item[] = []
  const calls = new Map<Item, OpenCall>()
  const sources: Partial<Record<keyof Source, unknown>>[] = []
  let message: (MessageItem & { content: string }) | undefined
  let thought: ReasoningItem | undefined
  let latest: Item | undefined
  let details: Omit<RunnerResult, 'items'> | undefined

  function add<Added extends Item>(item: Added): Added {
    items.push((latest = item))
    return item
  }

  function split(): void {
    message = thought = undefined
  }

  function openCall(id: unknown, name: unknown): OpenCall {
    split()
    const call = tracker.open(id, name)
    calls.set(add<ToolCallItem>({ type: 'tool_call', id: call.id, name: call.name, arguments: '' }), call)
    return call
  }

  function finished(item: Item): Item {
    const call = calls.get(item)
    if (!call) return { ...item }
    const whole = tracker.item(call)
    keep(whole, source, (item.provider?.data as Payload) ?? {})
    return whole
  }

  return {
    text(delta) {
      if (!delta || typeof delta !== 'string') return
      latest = message ??= add({ type: 'message', role: 'assistant', content: '' as string })
      message.content += delta
      emitText(delta, message)
    },
    reasoning(delta) {
      if (!delta || typeof delta !== 'string') return
      latest = thought ??= add<ReasoningItem>({ type: 'reasoning', text: '' })
      thought.text += delta
      emit({ type: 'reasoning.delta', delta })
    },
    call: (id, name, input) => tracker.close(openCall(id, name), argumentsText(input)),
    startCall(id, name) {
      const call = openCall(id, name)
      return { append: (delta) => tracker.append(call, asText(delta)), close: () => tracker.close(call, '') }
    },
    opaque(data, hosted) {
      split()
      keep(add<OpaqueItem>({ type: 'opaque', ...(hosted && { hosted }) }), source, data)
      if (hosted) emit({ type: 'tool.hosted', ...hosted })
    },
    keep(data) {
      if (Object.keys(defined(data)).length > 0) keep(latest ?? add({ type: 'opaque' }), source, data)
    },
    split,
    cite: (url, title, file) => void sources.push({ url, title, ...file }),
    finish(more = {}) {
      details = { ...details, ...defined(more) }
    },
    result() {
      if (!details) return undefined
      const whole = items.map(finished)
      cite(whole, sources)
      if (options.restoreAnswer) restoreAnswer(whole, source, options.restoreAnswer)
      return { items: whole, ...details }
    },
  }
}
