import { checkOptions, type Item, type Json, type ToolCallItem } from 'pawl'
import * as v from 'valibot'
import { ensure, show } from '../checklist.ts'
import { callsOf, textOf } from '../items.ts'
import { finishReasonSchema, usageSchema } from '../response-schemas.ts'
import type { Exchange } from './request.ts'

/** Fails unless the response keeps the `Runner` contract and agrees with its own events. Gives its items. */
export function checkResponse({ result, events }: Exchange): Item[] {
  checkShapes({ result, events })
  const { items, usage = {} } = result
  ensure(
    (usage.cachedInputTokens ?? 0) <= (usage.inputTokens ?? 0),
    `inputTokens must include cachedInputTokens, but usage is ${show(usage)}`,
  )

  const streamed = events.map((event) => (event.type === 'text.delta' ? event.delta : '')).join('')
  const text = textOf(items)
  // A runner may put a blank line between two messages, as the built-in ones do.
  const paragraphs = items.flatMap((item) => textOf([item]) || []).join('\n\n')
  ensure(
    ['', text, paragraphs].includes(streamed),
    `the text deltas spell ${show(streamed)}, but ${show(text)} was returned`,
  )

  const calls = callsOf(items)
  for (const event of events) {
    if (event.type !== 'tool.delta' && event.type !== 'tool.ready') continue
    const matches = (call: ToolCallItem): boolean =>
      call.id === event.toolCallId &&
      (event.type === 'tool.delta' || (call.name === event.toolName && call.arguments === event.arguments))
    ensure(calls.some(matches), `the event ${show(event)} matches none of the returned calls, ${show(calls)}`)
  }
  return items
}

function checkShapes(exchange: Exchange): void {
  const text = v.string()
  const provider = v.optional(v.object({ source: text, data: v.custom<Json>(isJson, 'must be plain JSON') }))
  const part = v.variant('type', [
    v.object({ type: v.literal('text'), text }),
    v.object({ type: v.picklist(['image', 'file']), url: text }),
  ])
  const content = v.union([text, v.array(part)])
  const sources = v.optional(
    v.array(v.object(v.entriesFromList(['url', 'fileId', 'filename', 'title'], v.optional(text)))),
  )
  const item = v.variant('type', [
    v.object({ type: v.literal('message'), role: v.literal('assistant'), content, sources, provider }),
    v.object({ type: v.literal('tool_call'), id: text, name: text, arguments: text, provider }),
    v.object({ type: v.literal('reasoning'), text, provider }),
    v.object({ type: v.literal('opaque'), provider }),
  ])
  const event = v.variant('type', [
    v.object({ type: v.picklist(['text.delta', 'reasoning.delta']), delta: text }),
    v.object({ type: v.literal('tool.delta'), toolCallId: text, toolName: text, delta: text }),
    v.object({ type: v.literal('tool.ready'), toolCallId: text, toolName: text, arguments: text }),
    v.object({ type: v.literal('tool.hosted'), id: text, name: text }),
    v.object({ type: v.literal('warning'), code: text, message: text }),
    v.object({ type: v.literal('usage'), usage: usageSchema }),
  ])
  const result = v.object({ items: v.array(item), finishReason: finishReasonSchema, usage: usageSchema })
  checkOptions('malformed response', v.object({ result, events: v.array(event) }), exchange)
}

function isJson(value: unknown): boolean {
  if (typeof value !== 'object')
    return typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value)
  if (value === null) return true
  const plain = Array.isArray(value) || Object.prototype.toString.call(value) === '[object Object]'
  return plain && Object.values(value).every((field) => field === undefined || isJson(field))
}
