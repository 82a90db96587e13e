import type { Part } from 'pawl'
import * as v from 'valibot'
import { checkSent } from '../failures.ts'
import type { Reply, Submission } from '../protocol.ts'
import { fileUrlSchema, idSchema, toContent } from '../user-message.ts'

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
})

const partSchema = v.variant('type', [
  v.object({ type: v.literal('text'), text: v.string() }),
  v.object({
    type: v.picklist(['image', 'audio', 'video', 'document']),
    source: v.variant('type', [
      v.object({ type: v.literal('data'), value: v.string(), mimeType: v.string() }),
      v.object({ type: v.literal('url'), value: fileUrlSchema, mimeType: v.optional(v.string()) }),
    ]),
    metadata: v.fallback(v.optional(v.object({ filename: v.string() })), undefined),
  }),
])

const userMessageSchema = v.object({
  id: idSchema,
  content: v.lazy((content) => (typeof content === 'string' ? v.string() : v.array(partSchema))),
})

/** Takes the last user message and the resume entries from a `RunAgentInput`. */
export function readInput(body: unknown): Omit<Submission, 'encoder'> & { runId: string } {
  const { threadId, runId, messages, resume } = checkSent('The body', inputSchema, body)
  const replies = resume.map(({ interruptId: id, status, payload }): Reply =>
    status === 'resolved' ? { type: 'resolve', id, payload } : { type: 'cancel', id },
  )
  const last = messages.findLast(({ role }) => role === 'user')
  if (!last) return { threadId, runId, replies }
  const { id, content } = checkSent('The user message', userMessageSchema, last)
  const parts: Part[] = typeof content === 'string' ? [{ type: 'text', text: content }] : content.map(toPart)
  const isAnswered = messages
    .slice(messages.indexOf(last))
    .some(({ role }) => ['assistant', 'reasoning'].includes(role))
  return { threadId, runId, replies, message: { id, content: toContent(parts), isAnswered } }
}

function toPart(part: v.InferOutput<typeof partSchema>): Part {
  if (part.type === 'text') return part
  const { type, value, mimeType } = part.source
  const url = type === 'data' ? `data:${mimeType};base64,${value}` : value
  return { type: part.type === 'image' ? 'image' : 'file', url, mediaType: mimeType, ...part.metadata }
}
