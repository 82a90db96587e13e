import type { MessageItem, TurnContext } from 'pawl'
import { checkText, textOf, type Blocked, type GuardCheck } from './check-text.ts'

// A check may cost a model call, and a client chooses how many strings it attaches.
const maxSingleChecks = 100

/** Gives a message as `check` leaves the strings in its metadata, data parts and file names, or its refusal. */
export async function checkAttached<Context>(
  message: MessageItem,
  check: GuardCheck<Context>,
  ctx: TurnContext<Context>,
): Promise<MessageItem | Blocked> {
  const strings = new Set<string>()
  mapAttached(message, (text) => (strings.add(text), text))
  if (strings.size === 0) return message

  // One check clears most messages. It includes their text, as a check of the topic would refuse a bare id.
  const whole = [textOf(message), ...strings].join('\n')
  const verdict = await checkText(whole, check, ctx)
  if (typeof verdict !== 'string') return verdict
  if (verdict === whole) return message

  const checked = new Map<string, string>()
  for (const text of [...strings].slice(0, maxSingleChecks)) {
    const each = await checkText(text, check, ctx)
    if (typeof each !== 'string') return each
    checked.set(text, each)
  }
  if (strings.size > maxSingleChecks) {
    const why = `A guard changed what is attached to a message, so all but its first ${maxSingleChecks} strings were emptied.`
    ctx.warn({ code: 'attached_text_left_out', message: why })
  }
  return mapAttached(message, (text) => checked.get(text) ?? '')
}

function mapAttached(message: MessageItem, change: (text: string) => string): MessageItem {
  const { content, metadata, data } = message
  const within = (value: unknown): any =>
    JSON.parse(JSON.stringify(value ?? null), (_key, each) => (typeof each === 'string' ? change(each) : each))
  return {
    ...message,
    ...(metadata !== undefined && { metadata: within(metadata) }),
    ...(data && { data: data.map((part) => ({ ...part, data: within(part.data) })) }),
    ...(typeof content !== 'string' && {
      content: content.map((part) =>
        'filename' in part && part.filename ? { ...part, filename: change(part.filename) } : part,
      ),
    }),
  }
}
