import type { DataPart, Part } from 'pawl'
import * as v from 'valibot'
import { checkSent } from '../failures.ts'
import type { Reply, Submission } from '../protocol.ts'
import { attachedSchema, fileUrlSchema, idSchema, readUserMessages, type MessageSchema } from '../user-message.ts'

const heldPartSchema = v.object({
  type: v.string(),
  toolCallId: v.optional(v.string()),
  state: v.optional(v.string()),
  providerExecuted: v.optional(v.unknown()),
  output: v.optional(v.unknown()),
  errorText: v.optional(v.string()),
  approval: v.optional(
    v.object({ id: v.string(), approved: v.optional(v.unknown()), reason: v.optional(v.unknown()) }),
  ),
})

const chatSchema = v.object({
  id: idSchema,
  messages: v.array(v.looseObject({ role: v.string() })),
  messageId: v.nullish(v.string()),
  trigger: v.optional(v.unknown()),
  // The protocol's approval has no place for other arguments, so they come beside it, under the approval's id.
  editedArgs: v.optional(v.unknown()),
  // Tool parts that have been decided, from a client that wants the turn whole rather than added to a message.
  decidedParts: v.optional(v.array(heldPartSchema), []),
  afterMessageIds: v.optional(v.array(v.string()), []),
})

const partSchema = v.variant('type', [
  v.object({ type: v.literal('text'), text: v.string() }),
  v.object({ type: v.literal('file'), url: fileUrlSchema, mediaType: v.string(), filename: v.optional(v.string()) }),
  // The app's own data, which the AI SDK does not show to a model either.
  v.object({
    type: v.pipe(v.string(), v.startsWith('data-')),
    id: v.optional(v.string()),
    data: v.optional(attachedSchema, null),
  }),
])

const userMessageSchema: MessageSchema = v.pipe(
  v.object({ id: idSchema, parts: v.array(partSchema), metadata: v.optional(attachedSchema) }),
  v.transform(({ parts, ...rest }) => ({ ...rest, parts: parts.flatMap(toParts), data: parts.flatMap(toDataParts) })),
)

const assistantMessageSchema = v.object({
  id: v.optional(v.string()),
  metadata: v.fallback(v.optional(v.object({ turnId: v.nullish(v.string()) })), undefined),
  parts: v.array(heldPartSchema),
})

/** The assistant message that the client will add the response to. It decides what is sent, never what runs. */
export type HeldMessage = v.InferOutput<typeof assistantMessageSchema>

/** What is taken from a `useChat` request. */
export interface ChatRequest extends Omit<Submission, 'encoder'> {
  held?: HeldMessage | undefined
}

/** Takes the last user messages from a `useChat` request, and the replies in the message that it continues. */
export function readChat(body: unknown): ChatRequest {
  const {
    id: threadId,
    messages,
    messageId,
    trigger,
    editedArgs,
    decidedParts,
    afterMessageIds: after,
  } = checkSent('The body', chatSchema, body)
  const named = messageId ? messages.find(({ id }) => id === messageId) : undefined
  const target = named ?? messages.findLast(({ role }) => role !== 'system')
  // The answer to be written again followed no question. The client starts a new message, and holds none of it.
  if (trigger === 'regenerate-message' && target?.role === 'assistant') {
    return { threadId, replies: [], action: 'regenerate', turnId: messageId?.replace(/:reply$/, '') }
  }
  const held =
    target?.role === 'assistant' ? checkSent('The assistant message', assistantMessageSchema, target) : undefined
  const replies = (held?.parts ?? decidedParts).flatMap((part) => toReplies(part, Object(editedArgs)))
  const last = readUserMessages(messages.slice(0, target && messages.indexOf(target) + 1), userMessageSchema)
  const message = last && { ...last, after, isAnswered: held !== undefined }
  if (held) {
    const outputs = messages.filter((each) => each !== target).flatMap(outputsIn)
    return { threadId, replies: [...replies, ...outputs], message, held, turnId: held.metadata?.turnId ?? undefined }
  }
  if (trigger === 'regenerate-message') return { threadId, replies, message, action: 'regenerate' }
  return { threadId, replies, message, action: named && 'resend' }
}

/** `addToolOutput` may answer a background request in any message, and `sendMessage()` still continues the last. */
function outputsIn(message: { role: string }): Reply[] {
  if (message.role !== 'assistant') return []
  const parsed = v.safeParse(assistantMessageSchema, message, { abortEarly: true })
  const replies = parsed.success ? parsed.output.parts.flatMap((part) => toReplies(part, {})) : []
  return replies.filter(({ type }) => type === 'output')
}

function toReplies(part: HeldMessage['parts'][number], edits: Record<string, unknown>): Reply[] {
  const { toolCallId, state, approval, output, errorText = '' } = part
  if (state === 'approval-responded' && approval) {
    const { id, ...verdict } = approval
    return [{ type: 'resolve', id, payload: { ...verdict, editedArgs: edits[id] } }]
  }
  if (toolCallId === undefined) return []
  if (state === 'output-error') return [{ type: 'output', toolCallId, output, error: errorText }]
  return state === 'output-available' ? [{ type: 'output', toolCallId, output }] : []
}

function toParts(part: v.InferOutput<typeof partSchema>): Part[] {
  if ('url' in part) return [{ ...part, type: part.mediaType.startsWith('image/') ? 'image' : 'file' }]
  return 'text' in part ? [part] : []
}

function toDataParts(part: v.InferOutput<typeof partSchema>): DataPart[] {
  if (!('data' in part)) return []
  const { type, ...rest } = part
  return [{ name: type.slice('data-'.length), ...rest }]
}
