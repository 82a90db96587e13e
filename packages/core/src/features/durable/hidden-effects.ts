import { failure, mayHaveTakenEffect, type ToolOutcome } from '../../define/contracts/items.ts'
import { callsWithEffects } from '../../kernel/state/closing.ts'
import type { Call } from '../../kernel/state/types.ts'

/**
 * The failure that ends a durable tool if this inner call failed in a way that may hide an effect. If `execute` could
 * catch such a failure, an ordinary retry loop would pay three times.
 */
export function hiddenEffectIn(call: Call): ToolOutcome | undefined {
  const { result, item } = call
  if (!result || result.ok) return undefined
  const { code, error } = result
  const isUnsure = code === 'timeout' || code === 'invalid_output' || error.endsWith(mayHaveTakenEffect)
  const hasRunCalls = !!(call.child ?? call.inner)
  if (code !== 'outcome_unknown' && !((isUnsure || hasRunCalls) && callsWithEffects(call).length > 0)) return undefined
  return failure(code, `Its call to "${item.name}" may have taken effect without succeeding, so it was ended. ${error}`)
}
