import type { DataPart, Item, Part, ToolOutcome } from 'pawl'
import {
  importMessages,
  inlinePart,
  listOf,
  mediaPart,
  partsOf,
  requireAny,
  roleOf,
  sourcesOf,
  text,
  textPart,
  type Conversation,
  type Stored,
} from './conversation.ts'
import type { StoredMessages } from './file.ts'

/** The items for `record()` of a conversation as the AI SDK's `useChat` holds it, in version 4 or later. */
export function fromUIMessages(messages: StoredMessages): Item[] {
  return importMessages('fromUIMessages()', messages, readMessage)
}

function readMessage(message: Stored, conversation: Conversation): void {
  // Version 4 has messages that are only for the app.
  if (message.role === 'data') return conversation.keep(message)
  const role = roleOf(message)
  const all = storedParts(message)
  const parts: Part[] = []
  const results: [id: unknown, outcome: ToolOutcome][] = []
  const lastSaid = all.findLast(isSaid)
  const extras = {
    metadata: message.metadata,
    data: all.flatMap(dataOf),
    sources: sourcesOf(all.flatMap((part) => (part.type === 'source-url' ? part : (part.source ?? [])))),
  }
  const sayPartsSoFar = (): void => conversation.say(role, parts.splice(0))
  // One part holds both a call and its result. The results follow all the calls of their step.
  const endStep = (): void => results.splice(0).forEach(([id, outcome]) => conversation.answer(id, outcome))

  function isSaid(part: Stored): boolean {
    return part.type === 'text' ? !!part.text : part.type === 'file'
  }

  for (const part of all) {
    const call = callOf(part)
    if (call) {
      sayPartsSoFar()
      conversation.call(call.toolCallId, call.toolName, call.input ?? call.args ?? call.rawInput)
      const outcome = outcomeOf(call)
      if (outcome) results.push([call.toolCallId, outcome])
    } else if (isSaid(part)) {
      endStep()
      parts.push(part.type === 'text' ? textPart(part.text) : fileOf(part))
      if (part === lastSaid && role === 'assistant') conversation.say(role, parts.splice(0), extras)
    } else if (part.type === 'reasoning' || part.type === 'step-start') {
      sayPartsSoFar()
      endStep()
      if (part.type === 'step-start') conversation.endResponse()
      conversation.think(text('Its reasoning', part.text ?? part.reasoning ?? ''))
    } else if (!/^(text$|source(-url)?$|data-)/.test(part.type)) {
      if (role === 'assistant') conversation.keep(part)
      else parts.push(conversation.leaveOut(part))
    }
  }
  endStep()
  if (role !== 'assistant' || !lastSaid) conversation.say(role, parts, extras)
}

/** Version 4 may have `content`, `reasoning` and `toolInvocations` in place of parts, and keeps files apart. */
function storedParts(message: Stored): Stored[] {
  requireAny(message, 'parts', 'content', 'toolInvocations')
  const { content, reasoning, toolInvocations, experimental_attachments: attachments = message.attachments } = message
  const parts = partsOf('Its parts', listOf('Its parts', message.parts))
  const thoughts = parts.length === 0 && reasoning ? [{ type: 'reasoning', reasoning }] : []
  const calls = listOf('Its toolInvocations', parts.some(callOf) ? [] : toolInvocations).map((toolInvocation) => ({
    type: 'tool-invocation',
    toolInvocation,
  }))
  const files = listOf('Its attachments', attachments)
    .filter(({ url }) => !parts.some((part) => part.url === url))
    .map(({ url, contentType, name }) => ({ type: 'file', url, mediaType: contentType, filename: name }))
  return [...thoughts, ...calls, ...(parts.length > 0 ? parts : partsOf('Its content', content)), ...files]
}

function callOf(part: Stored): Stored | undefined {
  if (part.toolInvocation) return part.toolInvocation
  if (part.type === 'dynamic-tool') return part
  return part.type.startsWith('tool-') ? { toolName: part.type.slice('tool-'.length), ...part } : undefined
}

/** A call that was still running, or waiting for approval, has no outcome. */
function outcomeOf({ state, output, result, errorText, approval, preliminary }: Stored): ToolOutcome | undefined {
  if (state === 'output-error') return { ok: false, code: 'failed', error: String(errorText ?? 'The tool failed.') }
  if (state === 'output-denied' || approval?.approved === false) {
    const reason = typeof approval?.reason === 'string' ? approval.reason : undefined
    const error = `The call was denied and did not run.${reason ? ` Reason: ${reason}` : ''}`
    return { ok: false, code: 'denied', error, ...(reason && { reason }) }
  }
  const isWhole = state === 'result' || result !== undefined || (state === 'output-available' && !preliminary)
  return isWhole ? { ok: true, output: output ?? result ?? null } : undefined
}

function fileOf({ url, data, mediaType, mimeType, filename }: Stored): Part {
  return url
    ? mediaPart(url, mediaType, filename)
    : inlinePart(data, text("A file's media type", mediaType ?? mimeType), filename)
}

function dataOf({ type, id, data }: Stored): DataPart[] {
  return type.startsWith('data-') ? [{ name: type.slice('data-'.length), id: id ?? undefined, data }] : []
}
