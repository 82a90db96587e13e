import { content as toContent, type Part } from 'pawl'
import * as v from 'valibot'
import { checkSent } from '../failures.ts'
import type { Reply, Submission } from '../protocol.ts'
import { attachedSchema, fileUrlSchema, idSchema, readUserMessages, type MessageSchema } from '../user-message.ts'

/** A message as the client sent it. It decides what is sent back, never what runs. */
export type HeldMessage = { role: string; id?: unknown }

/** What is taken from a `RunAgentInput`. */
export interface RunInput extends Omit<Submission, 'encoder'> {
  runId: string
  held: HeldMessage[]
  /** The names of the tools that the client would run. */
  ownTools: string[]
  /** TanStack AI's client, which marks its own messages, can resume only an interrupt that is bound to its run. */
  isTanStack: boolean
}

const inputSchema = v.object({
  threadId: idSchema,
  runId: idSchema,
  messages: v.array(v.looseObject({ role: v.string() })),
  resume: v.nullish(
    v.array(
      v.object({
        interruptId: v.string(),
        status: v.picklist(['resolved', 'cancelled']),
        payload: v.optional(v.unknown()),
      }),
    ),
    [],
  ),
  forwardedProps: v.optional(v.unknown()),
  tools: v.fallback(v.array(v.unknown()), []),
})

const mediaSchema = v.object({
  type: v.picklist(['image', 'audio', 'video', 'document']),
  source: v.variant('type', [
    v.object({ type: v.literal('data'), value: v.string(), mimeType: v.string() }),
    v.object({ type: v.literal('url'), value: fileUrlSchema, mimeType: v.optional(v.string()) }),
    v.object({ type: v.literal('file'), value: v.string() }),
  ]),
  metadata: v.fallback(v.optional(v.object({ filename: v.string() })), undefined),
})

const partSchema = v.variant('type', [v.object({ type: v.literal('text'), text: v.string() }), mediaSchema])

const contentSchema = v.lazy((content) => (typeof content === 'string' ? v.string() : v.array(partSchema)))

const userMessageSchema: MessageSchema = v.pipe(
  v.object({
    id: idSchema,
    content: contentSchema,
    metadata: v.optional(attachedSchema),
  }),
  v.transform(({ content, ...rest }) => ({ ...rest, parts: toParts(content) })),
)

const toolMessageSchema = v.object({
  role: v.literal('tool'),
  toolCallId: v.string(),
  content: contentSchema,
  error: v.nullish(v.string()),
})

/** Takes the last user messages and the resume entries from a `RunAgentInput`. */
export function readInput(body: unknown): RunInput {
  const { threadId, runId, messages, resume, forwardedProps, tools } = checkSent('The body', inputSchema, body)
  const replies = resume.map(({ interruptId: id, status, payload }): Reply =>
    status === 'resolved' ? { type: 'resolve', id, payload } : { type: 'cancel', id },
  )
  replies.push(...clientOutputs(messages))
  const action = (['join', 'regenerate'] as const).find((name) => Object(forwardedProps)[name] === true)
  const last = readUserMessages(messages, userMessageSchema)
  const speaker = messages.findLast(({ role }) => ['user', 'assistant', 'reasoning'].includes(role))
  const message = last && { ...last, isAnswered: speaker?.role !== 'user' && action !== 'regenerate' }
  const detach = [body, forwardedProps].some((fields) => Object(fields).detach === true)
  const isTanStack = messages.some(({ metadata }) => 'tanstack' in Object(metadata))
  const ownTools = tools.map((each) => Object(each).name).filter((name) => typeof name === 'string')
  return { threadId, runId, replies, action, message, detach, isTanStack, ownTools, held: messages }
}

/** A frontend tool is answered by a tool message. Only those of the last turn can still be waited for. */
function clientOutputs(messages: HeldMessage[]): Reply[] {
  const lastOwn = messages.findLastIndex((message) => message.role === 'assistant')
  const firstOfRun = messages.slice(0, Math.max(lastOwn, 0)).findLastIndex(({ role }) => role === 'user') + 1
  return messages.slice(firstOfRun).flatMap((message) => {
    const { success, output: sent } = v.safeParse(toolMessageSchema, message, { abortEarly: true })
    if (!success) return []
    const { toolCallId, content, error } = sent
    const output =
      typeof content === 'string'
        ? { output: fromJson(content), text: content }
        : { output: toContent(toParts(content)) }
    return { type: 'output', toolCallId, ...output, error: error ?? undefined, isForClientTool: true }
  })
}

function fromJson(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return text
  }
}

function toParts(content: string | v.InferOutput<typeof partSchema>[]): Part[] {
  if (typeof content === 'string') return [{ type: 'text', text: content }]
  const parts = content.flatMap((part) => (part.type === 'text' ? part : toMediaParts(part)))
  const isAllDropped = parts.length < content.length && parts.every((part) => part.type === 'text' && !part.text)
  return isAllDropped ? [{ type: 'text', text: '[The user attached a file that cannot be read here.]' }] : parts
}

function toMediaParts({ type, source, metadata }: v.InferOutput<typeof mediaSchema>): Part[] {
  // Only the provider that issued a file's handle can read it. The protocol tells anyone else to drop the part.
  if (source.type === 'file') return []
  const url = source.type === 'data' ? `data:${source.mimeType};base64,${source.value}` : source.value
  return [{ type: type === 'image' ? 'image' : 'file', url, mediaType: source.mimeType, ...metadata }]
}
