import type { Part } from 'pawl'
import * as v from 'valibot'
import { checkSent } from '../failures.ts'
import type { Reply, Submission } from '../protocol.ts'
import { fileUrlSchema, idSchema, toContent } from '../user-message.ts'

const chatSchema = v.object({
  id: idSchema,
  messages: v.array(v.looseObject({ role: v.string() })),
  messageId: v.nullish(v.string()),
})

const userMessageSchema = v.object({
  id: idSchema,
  parts: v.array(
    v.variant('type', [
      v.object({ type: v.literal('text'), text: v.string() }),
      v.object({
        type: v.literal('file'),
        url: fileUrlSchema,
        mediaType: v.string(),
        filename: v.optional(v.string()),
      }),
      // The app's own data, which the AI SDK does not show to a model either.
      v.object({ type: v.pipe(v.string(), v.startsWith('data-')) }),
    ]),
  ),
})

const assistantMessageSchema = v.object({
  id: v.optional(v.string()),
  parts: v.array(
    v.object({
      type: v.string(),
      toolCallId: v.optional(v.string()),
      state: v.optional(v.string()),
      output: v.optional(v.unknown()),
      errorText: v.optional(v.string()),
      approval: v.optional(
        v.object({ id: v.string(), approved: v.optional(v.unknown()), reason: v.optional(v.unknown()) }),
      ),
    }),
  ),
})

/** The assistant message that the client will add the response to. It decides what is sent, never what runs. */
export type HeldMessage = v.InferOutput<typeof assistantMessageSchema>

/** Takes the last user message from a `useChat` request, and the replies in the message that it continues. */
export function readChat(body: unknown): Omit<Submission, 'encoder'> & { held?: HeldMessage } {
  const { id: threadId, messages, messageId } = checkSent('The body', chatSchema, body)
  const target =
    (messageId && messages.find(({ id }) => id === messageId)) || messages.findLast(({ role }) => role !== 'system')
  const held =
    target?.role === 'assistant' ? checkSent('The assistant message', assistantMessageSchema, target) : undefined
  const replies = held?.parts.flatMap(toReplies) ?? []
  const last = messages.slice(0, target && messages.indexOf(target) + 1).findLast(({ role }) => role === 'user')
  if (!last) return { threadId, replies, held }
  const { id, parts } = checkSent('The user message', userMessageSchema, last)
  const message = { id, content: toContent(parts.flatMap(toParts)), isAnswered: held !== undefined }
  return { threadId, replies, held, message }
}

function toReplies({ toolCallId, state, approval, output, errorText = '' }: HeldMessage['parts'][number]): Reply[] {
  if (state === 'approval-responded' && approval) {
    const { id, ...payload } = approval
    return [{ type: 'resolve', id, payload }]
  }
  if (toolCallId === undefined) return []
  if (state === 'output-error') return [{ type: 'output', toolCallId, output, error: errorText }]
  return state === 'output-available' ? [{ type: 'output', toolCallId, output }] : []
}

function toParts(part: v.InferOutput<typeof userMessageSchema>['parts'][number]): Part[] {
  if ('url' in part) return [{ ...part, type: part.mediaType.startsWith('image/') ? 'image' : 'file' }]
  return 'text' in part ? [part] : []
}
