import type { AgentPlugin, Item, ReasoningItem, RunnerEvent, RunnerResult, TurnContext } from 'pawl'
import { checkMessage, checkText, textOf, type Blocked, type GuardCheck } from './check-text.ts'

/** A `wrapRunner` hook that lets none of a response's text or reasoning out until all of it has passed `check`. */
export function guardOutput<Context>(check: GuardCheck<Context>): NonNullable<AgentPlugin<Context>['wrapRunner']> {
  return async (request, next, ctx) => {
    // Calls that follow the first words wait with them, so that listeners still get the model's order.
    let waiting: RunnerEvent[] | undefined
    function emit(event: RunnerEvent): void {
      if (event.type === 'restart') waiting = undefined
      if (event.type === 'text.delta' || event.type === 'reasoning.delta') waiting ??= event.delta ? [] : undefined
      else if (waiting && event.type.startsWith('tool.')) waiting.push(event)
      else request.emit(event)
    }

    const response = await checkResponse(await next({ ...request, emit }), check, ctx)
    const thoughts = response.items.flatMap((item) => (item.type === 'reasoning' && item.text) || [])
    const texts = response.items.flatMap((item) => (item.type === 'message' && textOf(item)) || [])
    if (thoughts.length > 0) request.emit({ type: 'reasoning.delta', delta: thoughts.join('\n\n') })
    if (texts.length > 0) request.emit({ type: 'text.delta', delta: texts.join('\n\n') })
    // The response is whole, so it is too late for a call to start early.
    for (const event of waiting ?? []) if (event.type !== 'tool.ready') request.emit(event)
    return response
  }
}

async function checkResponse<Context>(
  response: RunnerResult,
  check: GuardCheck<Context>,
  ctx: TurnContext<Context>,
): Promise<RunnerResult> {
  const given = response.items.filter((item) => !isHiddenMessage(item))
  if (given.length < response.items.length) {
    ctx.warn({ code: 'remark_left_out', message: 'guard(): a remark that followed the typed answer was left out.' })
  }
  const items: Item[] = []
  for (const item of given) {
    let checked: Item | Blocked = item
    if (item.type === 'message') checked = await checkMessage(item, check, ctx)
    if (item.type === 'reasoning') checked = await checkReasoning(item, check, ctx)
    if ('blocked' in checked) return { ...response, items: refused(given, checked.blocked), finishReason: 'filtered' }
    items.push(checked)
  }
  return { ...response, items }
}

async function checkReasoning<Context>(
  reasoning: ReasoningItem,
  check: GuardCheck<Context>,
  ctx: TurnContext<Context>,
): Promise<ReasoningItem | Blocked> {
  const text = await checkText(reasoning.text, check, ctx)
  if (typeof text !== 'string') return text
  if (text === reasoning.text) return reasoning
  if (reasoning.provider) {
    const message = "guard(): the model's reasoning was changed, so its provider's signed copy is not sent back."
    ctx.warn({ code: 'reasoning_left_out', message })
  }
  return { type: 'reasoning', text }
}

/** `responses()` keeps a remark that follows a typed answer as an opaque item, where its text would go unchecked. */
function isHiddenMessage(item: Item): boolean {
  return item.type === 'opaque' && Object(item.provider?.data).item?.type === 'message'
}

/** A response's items, with `text` in place of all that it said and thought. */
function refused(items: Item[], text: string): Item[] {
  const isWords = (item: Item): boolean => item.type === 'message' || item.type === 'reasoning'
  const others = items.filter((item) => !isWords(item))
  return others.toSpliced(items.findIndex(isWords), 0, { type: 'message', role: 'assistant', content: text })
}
