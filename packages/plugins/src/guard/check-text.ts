import type { MessageItem, Part, TurnContext } from 'pawl'

/** A refusal, with the text that the user is shown instead. */
export interface Blocked {
  blocked: string
}

/** Returns the text, changed or not, or `{ blocked }` to refuse it. */
export type GuardCheck<Context = unknown> = (
  text: string,
  ctx: TurnContext<Context>,
) => string | Blocked | PromiseLike<string | Blocked>

/** The text of a message. A model's parts are pieces of one text, while a user's are paragraphs. */
export function textOf({ role, content }: MessageItem): string {
  if (typeof content === 'string') return content
  const texts = content.flatMap((part) => (part.type === 'text' ? part.text : []))
  return texts.join(role === 'assistant' ? '' : '\n')
}

/** Gives the message as `check` leaves it, or its refusal. A message that passes unchanged is returned as it is. */
export async function checkMessage<Context>(
  message: MessageItem,
  check: GuardCheck<Context>,
  ctx: TurnContext<Context>,
): Promise<MessageItem | Blocked> {
  const text = textOf(message)
  const verdict = await checkText(text, check, ctx)
  if (typeof verdict !== 'string') return verdict
  return verdict === text ? message : withText(message, verdict)
}

/** Gives a text as `check` leaves it, or its refusal. */
export async function checkText<Context>(
  text: string,
  check: GuardCheck<Context>,
  ctx: TurnContext<Context>,
): Promise<string | Blocked> {
  const verdict = text === '' ? text : await check(text, ctx)
  if (typeof verdict === 'string') return verdict
  if (typeof verdict?.blocked === 'string') return { blocked: verdict.blocked }
  // A forgotten `return` must not let the text through.
  throw new Error('A check must return the text, changed or not, or { blocked: text }.')
}

/** The provider's data is dropped, because it may hold a copy of the old text. */
function withText({ provider: _provider, ...message }: MessageItem, text: string): MessageItem {
  if (typeof message.content === 'string') return { ...message, content: text }
  const texts: Part[] = text === '' ? [] : [{ type: 'text', text }]
  const parts = [...texts, ...message.content.filter((part) => part.type !== 'text')]
  return { ...message, content: parts.length > 0 ? parts : text }
}
