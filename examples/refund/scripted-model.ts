import type { Item, RunnerContext, RunnerResult, ToolCallItem, ToolResultItem } from 'pawl'

const example = 'as in "Refund $40.50 for order A-17"'
const money = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' })

/**
 * Plays both agents with no key. It understands messages like "Refund $40 for order A-17", and goes by the history
 * alone, as a real model does, so a turn that one process began can end in another.
 */
export async function scriptedModel({ items, tools, emit }: RunnerContext): Promise<RunnerResult> {
  const { message, hasAnswered, news } = readHistory(items)
  const request = readRequest(message, isRefundWaiting(items))

  const unwanted = !hasAnswered && news.length === 0 && unwantedCall(message, items, tools)
  if (unwanted) {
    const input = JSON.stringify({ toolCallId: unwanted.id })
    return {
      items: [{ type: 'tool_call', id: `withdraw_${items.length}`, name: 'withdraw_request', arguments: input }],
    }
  }
  if (!hasAnswered && typeof request === 'object') {
    const isBilling = tools.some((tool) => tool.function.name === 'refund')
    const name = isBilling ? 'refund' : 'billing'
    const input = JSON.stringify(isBilling ? request : { input: message })
    if (!news.some((item) => item.type === 'tool_call' && item.arguments === input)) {
      return { items: [{ type: 'tool_call', id: `${name}_${items.length}`, name, arguments: input }] }
    }
  }

  const results = news.filter((item) => item.type === 'tool_result')
  const reports = results.map((result) => whichRefund(result, items) + report(result))
  const hasWithdrawn = results.some(({ toolName }) => toolName === 'withdraw_request')
  const reply = typeof request === 'string' && !hasAnswered && !hasWithdrawn ? [request] : []
  const content = [...reports, ...reply].join(' ')
  emit({ type: 'text.delta', delta: content })
  return { items: [{ type: 'message', role: 'assistant', content }] }
}

/** The user's last message, and the calls and results since anyone last spoke. */
function readHistory(items: readonly Item[]): { message: string; hasAnswered: boolean; news: Item[] } {
  const messages = items.filter((item) => item.type === 'message')
  const asked = messages.findLast(({ role }) => role === 'user')
  return {
    message: typeof asked?.content === 'string' ? asked.content : '',
    hasAnswered: messages.at(-1) !== asked,
    news: items.slice(items.findLastIndex(({ type }) => type === 'message') + 1),
  }
}

/** Whether the latest result for some request says that it still waits. Its outcome comes under a repeat of the call. */
function isRefundWaiting(items: readonly Item[]): boolean {
  const requests = new Map(items.filter((item) => item.type === 'tool_call').map((call) => [call.id, call.arguments]))
  const results = items.filter((item) => item.type === 'tool_result')
  const latest = new Map(results.map((result) => [requests.get(result.toolCallId), result]))
  return [...latest.values()].some((result) => !result.ok && result.code === 'pending')
}

/** The calls to billing, each with the refund that it asks for in words, such as "Order A-17, $40.00". */
function billingCalls(items: readonly Item[]): (ToolCallItem & { orderId: string; title: string })[] {
  return items.flatMap((item) => {
    if (item.type !== 'tool_call' || item.name !== 'billing') return []
    const request = readRequest(JSON.parse(item.arguments).input, false)
    if (typeof request === 'string') return []
    return { ...item, orderId: request.orderId, title: `Order ${request.orderId}, ${money.format(request.dollars)}` }
  })
}

/** Says which refund a result is about, once the customer has asked for more than one. */
function whichRefund({ toolCallId }: ToolResultItem, items: readonly Item[]): string {
  const calls = billingCalls(items)
  const title = calls.find(({ id }) => id === toolCallId)?.title
  return title && calls.some((call) => call.title !== title) ? `${title}: ` : ''
}

/** The waiting call that a "Never mind" is about: the one whose order it names, or else the latest. */
function unwantedCall(
  message: string,
  items: readonly Item[],
  tools: RunnerContext['tools'],
): ToolCallItem | undefined {
  if (!/^\W*(never ?mind|cancel)\b/i.test(message)) return undefined
  // Pawl offers this tool while calls wait, and lists their ids in its description.
  const offer = tools.find((tool) => tool.function.name === 'withdraw_request')?.function.description ?? ''
  const waitingIds = new Set(offer.match(/[\w-]+/g))
  const named = /[\w-]*\d[\w-]*/.test(message) ? new Set(message.match(/[\w-]+/g)) : undefined
  return billingCalls(items).findLast(({ id, orderId }) => waitingIds.has(id) && (!named || named.has(orderId)))
}

/** The refund that a message asks for beyond doubt, or else what to say to it. */
function readRequest(message: string, isWaiting: boolean): { orderId: string; dollars: number } | string {
  const words = message.replaceAll('$ ', '$').split(/\s+/)
  const orderId = /\borders?:? #?([\w-]*\d[\w-]*)/i.exec(words.join(' '))?.[1]
  const [amount, ...otherAmounts] = words.filter((word) => word.includes('$'))
  if (!orderId && !amount && /\bthank/i.test(message)) return 'You are welcome.'
  if (!orderId && !amount && isWaiting) return 'Your refund is waiting for a manager. I will tell you the outcome here.'
  if (!orderId || !amount) return `Tell me the amount and the order, ${example}.`

  // Only the American way of writing an amount is certain: "$40,50" and "$1.250" mean other things elsewhere.
  const digits = /^\$((?:[1-9]\d{0,2}(?:,\d{3}){1,2}|\d{1,9})(?:\.\d\d?)?)[.,;:!?]?$/.exec(amount)?.[1]
  const dollars = Number(digits?.replaceAll(',', ''))
  const hasOtherNumbers = /\d/.test(words.join(' ').replace(amount, '').replace(orderId, ''))
  const isQualified = /[-−–]\s*\$|\b(minus|negative|half|hundred|thousand|million|billion|cents|CAD|AUD|NZD)\b/i.test(
    message,
  )
  if (!dollars || otherAmounts.length > 0 || hasOtherNumbers || isQualified) {
    return `Which amount and order do you mean? Please write one of each, ${example}.`
  }
  const isDoubtful = /^\W*(has|have|is|was|did|where|when|why)\b|\b(cancel|never|(do not|don['’]?t) (refund|want))\b/i
  if (isDoubtful.test(message)) return `Do you want a new refund? If so, ask for it ${example}.`
  return { orderId, dollars }
}

function report(result: ToolResultItem): string {
  if (result.toolName === 'withdraw_request') {
    return result.ok ? 'I have withdrawn that request.' : 'That request can no longer be withdrawn.'
  }
  if (result.ok) return result.toolName === 'billing' ? String(result.output) : reportPayment(result)
  switch (result.code) {
    case 'pending':
      return 'That refund is waiting for a manager. I will tell you the outcome here.'
    case 'cancelled':
      return 'Nothing was paid.'
    case 'outcome_unknown':
    case 'timeout':
      return 'The refund may have been paid. We will check before trying again.'
    case 'denied':
      return `The refund did not go ahead. ${result.error.replace(/^.*?did not run\./, 'A manager denied it.')}`
    default:
      // Billing may have failed after it had paid.
      if (result.toolName === 'billing') return 'Billing did not report back. Check the refund before you ask again.'
      // The text of any other error is for a model to act on, and is not for a customer.
      return 'The refund did not go ahead. Please ask again later.'
  }
}

function reportPayment({ output, amendedInput }: ToolResultItem): string {
  const paid = (payment: unknown): string => `The refund is paid. Receipt: ${(payment as { receipt: string }).receipt}.`
  if (!amendedInput) return paid(output)
  // A model is shown the output of an amended call as `{ note, output }`, so that it learns of the change.
  const amount = money.format((amendedInput as { dollars: number }).dollars)
  return `${paid((output as { output: unknown }).output)} A manager corrected the amount to ${amount}.`
}
