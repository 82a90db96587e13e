import { isToolUIPart, type UIMessage } from 'ai'
import { metadataOf, type Post } from './posts.ts'

/** The messages to show: those of the thread, with what this page's own requests know sooner. */
export function withPosts(stored: UIMessage[], posts: Iterable<Post>): UIMessage[] {
  let messages = stored
  for (const post of posts) {
    const { message, replacesId, answer, decidedPart } = post
    const replaced = indexOf(stored, answer?.id) === -1 ? indexOf(messages, replacesId) : -1
    if (replaced !== -1) messages = messages.slice(0, replaced)
    if (message && indexOf(messages, message.id) === -1) messages = [...messages, message]
    if (answer) messages = withAnswer(messages, answer)
    if (decidedPart) messages = messages.map((each) => withDecision(each, decidedPart))
  }
  return messages
}

/** The place of the message with an id, or -1. */
export function indexOf(messages: UIMessage[], id: string | undefined): number {
  return id === undefined ? -1 : messages.findLastIndex((message) => message.id === id)
}

/** The id of the turn that an answer belongs to. A message's first turn has that message's id. */
export function turnIdOf(answer: UIMessage): string {
  return answer.id.replace(/:reply$/, '')
}

/** The id that the first answer to a message will have. */
export function answerIdOf(message: UIMessage): string {
  return `${message.id}:reply`
}

/** An answer itself, or for one that only a background call's outcome began, the answer to a message that led to it. */
export function originOf(answer: UIMessage, messages: UIMessage[]): UIMessage {
  const at = messages.indexOf(answer)
  const outcome = answer.parts.find(({ type }) => type === 'data-background')
  if (!outcome || !('turnId' in metadataOf(answer))) return answer
  const { toolCallId } = Object(outcome).data
  const maker = messages
    .slice(0, at)
    .findLast(({ parts }) => parts.some((part) => Object(part).toolCallId === toolCallId))
  return maker ? originOf(maker, messages) : answer
}

/** Of two copies of an answer, the one that has got further is shown, so words never come twice or go back. */
function withAnswer(messages: UIMessage[], answer: UIMessage): UIMessage[] {
  const at = indexOf(messages, answer.id)
  const held = messages[at]
  if (!held) return messages.toSpliced(indexOf(messages, turnIdOf(answer)) + 1 || messages.length, 0, answer)
  if (progressOf(held) > progressOf(answer)) return messages
  const { createdAt = metadataOf(answer).createdAt } = metadataOf(held)
  return messages.with(at, { ...answer, metadata: { ...metadataOf(answer), createdAt } })
}

/** A number that grows as an answer is written. */
export function progressOf(message: UIMessage): number {
  const { status } = metadataOf(message)
  let progress = status === 'done' || status === 'stopped' ? 1 : 0
  for (const part of message.parts) {
    const isSettled = isToolUIPart(part) && part.state.startsWith('output-')
    progress += 1 + Number(isSettled) + ('text' in part ? part.text.length : 0)
  }
  return progress
}

function withDecision(message: UIMessage, decided: { toolCallId: string }): UIMessage {
  const at = message.parts.findIndex(
    (part) => isToolUIPart(part) && part.toolCallId === decided.toolCallId && !part.state.startsWith('output-'),
  )
  const part = message.parts[at]
  return part ? { ...message, parts: message.parts.with(at, { ...part, ...decided }) } : message
}
