import type { RunnerContext, RunnerResult, ToolResultItem } from 'pawl'

/**
 * Plays both agents with no key. It understands messages like "Refund $40 for order A-17", and goes by the history
 * alone, as a real model does, so a turn that one process began can end in another.
 */
export async function scriptedModel({ items, tools, emit }: RunnerContext): Promise<RunnerResult> {
  function say(content: string): RunnerResult {
    emit({ type: 'text.delta', delta: content })
    return { items: [{ type: 'message', role: 'assistant', content }] }
  }
  function call(name: string, input: object): RunnerResult {
    return { items: [{ type: 'tool_call', id: `${name}_${items.length}`, name, arguments: JSON.stringify(input) }] }
  }

  const last = items.at(-1)
  if (last?.type === 'tool_result') return say(report(last))

  const message = last?.type === 'message' && typeof last.content === 'string' ? last.content : ''
  const orderId = /order #?([\w-]*\d[\w-]*)/i.exec(message)?.[1]
  const dollars = Number(/\$(\d[\d,]*(?:\.\d+)?)/.exec(message)?.[1]?.replaceAll(',', ''))
  if (!orderId || !dollars) return say('Tell me the amount and the order, as in "Refund $40 for order A-17".')
  const isBilling = tools.some((tool) => tool.function.name === 'refund')
  return isBilling ? call('refund', { orderId, dollars }) : call('billing', { input: message })
}

function report(result: ToolResultItem): string {
  if (result.code === 'outcome_unknown') return 'The refund may have been paid. We will check before trying again.'
  if (!result.ok) return `The refund did not go ahead. ${result.error}`
  if (result.toolName === 'billing') return String(result.output)
  return `The refund is paid. Receipt: ${(result.output as { receipt: string }).receipt}.`
}
