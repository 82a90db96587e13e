import type { MessageItem, TurnContext } from 'pawl'
import { checkText, textOf, type Blocked, type GuardCheck } from './check-text.ts'

// A check may cost a model call, and a client chooses how many strings it attaches.
const maxChecks = 200

/** Gives a message as `check` leaves the strings in its metadata, data parts and file names, or its refusal. */
export async function checkAttached<Context>(
  message: MessageItem,
  check: GuardCheck<Context>,
  ctx: TurnContext<Context>,
): Promise<MessageItem | Blocked> {
  const strings = new Set<string>()
  mapAttached(message, (text) => (strings.add(text), text))
  if (strings.size === 0) return message

  const checked = new Map<string, string>()
  let checksLeft = maxChecks

  /** One check clears most groups. One that the check changes is halved, until it is known which strings change. */
  async function checkGroup(group: string[], isWhole: boolean = false): Promise<Blocked | undefined> {
    if (checksLeft-- <= 0) return undefined
    const isSingle = group.length === 1 && !isWhole
    // A group goes with the message's text, as a check of the topic would refuse a bare id.
    const text = (isSingle ? group : [textOf(message), ...group]).join('\n')
    const verdict = await checkText(text, check, ctx)
    if (typeof verdict !== 'string') return verdict
    if (isSingle || verdict === text) return void group.forEach((each) => checked.set(each, isSingle ? verdict : each))
    const half = Math.ceil(group.length / 2)
    const refusal = await checkGroup(group.slice(0, half))
    return refusal ?? (half < group.length ? checkGroup(group.slice(half)) : undefined)
  }

  const refusal = await checkGroup([...strings], true)
  if (refusal) return refusal
  if ([...strings].every((text) => checked.get(text) === text)) return message
  if (checked.size < strings.size) {
    const why = `A guard changed so much of what is attached to a message that ${strings.size - checked.size} strings were left out unchecked.`
    ctx.warn({ code: 'attached_text_left_out', message: why })
  }
  return mapAttached(message, (text) => checked.get(text) ?? '[left out]')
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
