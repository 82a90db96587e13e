import type { Item, RunnerContext } from 'pawl'
import { replayedCall } from '../wire/calls.ts'
import { wireId } from '../wire/digest.ts'
import { historyWriter } from '../wire/history.ts'
import { isBlank, isFromModel, noText, ownData, partsOf, resultParts, resultText, textOf } from '../wire/items.ts'
import type { Payload } from '../wire/json.ts'
import type { PartWriter } from './media.ts'
import type { Quirks } from './quirks.ts'

/** Passes Gemini's check on a call that another model made. */
const standInSignature = { google: { thought_signature: 'skip_thought_signature_validator' } }

/** Many chat templates refuse two messages of one role in a row, so `message` joins a neighbour like it. */
function append(messages: Payload[], message: Payload): void {
  const last = messages.at(-1)
  if (!last || last.role !== message.role) return void messages.push(message)
  const contents: (string | Payload[])[] = [last.content, message.content].filter(Boolean)
  last.content = contents.some(Array.isArray)
    ? contents.flatMap((content) => (Array.isArray(content) ? content : { type: 'text', text: content }))
    : contents.join('\n\n')
}

function assistantMessages(run: Item[], source: string, quirks: Quirks): Payload[] {
  const message: Payload = { role: 'assistant', content: null, ...quirks.assistantDefaults }
  const texts: string[] = []
  const thinking: Payload[] = []
  const calls: Payload[] = []
  for (const item of run) {
    const data = ownData(item, source)
    if (data.reasoning_details)
      message.reasoning_details = [...(message.reasoning_details ?? []), ...data.reasoning_details]
    message.extra_content ??= data.message_extra_content
    if (item.type === 'message') texts.push(data.written ?? textOf(item.content))
    if (item.type === 'reasoning' && data.field === 'content') thinking.push({ type: 'text', text: item.text })
    else if (item.type === 'reasoning' && data.field) message[data.field] = (message[data.field] ?? '') + item.text
    if (item.type !== 'tool_call') continue
    calls.push({
      id: wireId(item.id, quirks.callId),
      type: 'function',
      function: replayedCall(item, source),
      extra_content: data.extra_content ?? (quirks.signedCalls && calls.length === 0 ? standInSignature : undefined),
    })
  }
  const text = texts.filter(Boolean).join('\n\n')
  if (text) message.content = text
  if (thinking.length > 0) message.content = [{ type: 'thinking', thinking }, ...(text ? [{ type: 'text', text }] : [])]
  if (calls.length > 0) message.tool_calls = calls
  return [message]
}

function inputMessages(run: Item[], quirks: Quirks, parts: PartWriter): Payload[] {
  const results: Payload[] = []
  const messages: Payload[] = []
  for (const item of run) {
    if (item.type === 'message') {
      const { role } = item
      const content = isBlank(item.content) ? noText : item.content
      const hasParts = role === 'user' && typeof content !== 'string'
      append(messages, { role, content: hasParts ? content.map(parts.write) : textOf(content) })
    } else if (item.type === 'tool_result') {
      const id = wireId(item.toolCallId, quirks.callId)
      // A tool message holds only text, so media follows the last of them.
      const media = (resultParts(item) ?? []).flatMap((part) => (part.type === 'text' ? [] : parts.write(part)))
      if (media.length > 0)
        append(messages, { role: 'user', content: [{ type: 'text', text: `From the tool call ${id}:` }, ...media] })
      results.push({ role: 'tool', tool_call_id: id, content: resultText(item) || (media[0] ? 'See below.' : '') })
    }
  }
  if (quirks.needsBridge && results[0] && messages[0]) results.push({ role: 'assistant', content: 'Noted.' })
  return [...results, ...messages]
}

/** `items` without responses that have neither text nor calls, so that the messages around one become neighbours. */
function withoutEmptyResponses(items: readonly Item[]): Item[] {
  const kept: Item[] = []
  let heldBack: Item[] = []
  let hasSpoken = false
  for (const item of items) {
    if (!isFromModel(item)) {
      heldBack = []
      hasSpoken = false
      kept.push(item)
      continue
    }
    hasSpoken ||= item.type === 'tool_call' || (item.type === 'message' && textOf(item.content) !== '')
    if (hasSpoken) kept.push(...heldBack.splice(0), item)
    else heldBack.push(item)
  }
  return kept
}

/** Writes a history as the JSON texts of Chat Completions messages. */
export function messageWriter(
  source: string,
  quirks: Quirks,
): (context: RunnerContext, history: readonly Item[]) => Promise<string[]> {
  let parts: PartWriter | undefined
  const write = historyWriter((run) =>
    isFromModel(run[0]!) ? assistantMessages(run, source, quirks) : inputMessages(run, quirks, parts!),
  )
  return async (context, history) => {
    // A program that sends only text never loads the code for files.
    if (!parts && context.items.some(partsOf)) parts = (await import('./media.ts')).partWriter(quirks)
    parts?.warn(context)
    const items = withoutEmptyResponses(history)
    if (!quirks.currentReasoningOnly) return write(items)
    const asked = items.findLastIndex((item) => item.type === 'message' && item.role === 'user')
    return write(items.filter((item, at) => at > asked || item.type !== 'reasoning'))
  }
}
