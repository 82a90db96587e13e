import { isAmended } from '../../define/contracts/input.ts'
import { failure, resultItem, unknownEffect, type ToolOutcome } from '../../define/contracts/items.ts'
import type { Fact } from './entries.ts'
import { callsBeneath, openCalls, openCallsBeneath } from './tree.ts'
import type { Call, Turn } from './types.ts'

const maxEffectsNamed = 20

/** The facts that end a turn as `cancelled`. `why` completes "Cancelled because", and `words` are those of the run that holds it. */
export function cancellingFacts(turn: Turn, why: string = 'the turn was stopped', words?: string): Fact[] {
  const results = openCalls(turn.root).flatMap((call) => cancellationOf(call, why))
  return [...results, endingFact(words ? { partialText: words } : turn, 'cancelled', true)]
}

/**
 * Ends a turn with its words so far, which after a crash no entry has yet. After a Stop they join the history, unless it
 * was an error that cut them short.
 */
export function endingFact(
  { partialText, hasFailedMidAnswer }: Pick<Turn, 'partialText' | 'hasFailedMidAnswer'>,
  stopped: string,
  wasStopped: boolean,
): Fact<'end'> {
  return {
    type: 'end',
    stopped,
    partialText,
    cutShort: (wasStopped && !!partialText && !hasFailedMidAnswer) || undefined,
  }
}

/** The results that close one open call, and all open calls beneath it. */
export function cancellationOf(call: Call, why: string): Fact<'result'>[] {
  const outcome = call.starts.length > 0 ? outcomeUnknown(call) : failure('cancelled', `Cancelled because ${why}.`)
  const item = resultItem(call.item, withEffects(call, outcome))
  return [...openCallsBeneath(call).flatMap((each) => cancellationOf(each, why)), { type: 'result', item }]
}

/** The outcome of a call that began and has no result. */
export function outcomeUnknown({ item }: Call): ToolOutcome {
  const advice = 'It may or may not have taken effect: check before you repeat it.'
  return unknownEffect('outcome_unknown', `"${item.name}" was interrupted after it started. ${advice}`)
}

/** Adds to a failure the effects that the calls beneath it have had, so that the model does not repeat them. */
export function withEffects(call: Call, outcome: ToolOutcome): ToolOutcome {
  const effects = outcome.ok ? [] : callsBeneath(call).flatMap(callsWithEffects)
  if (outcome.ok || effects.length === 0) return outcome
  const listed = listBriefly(effects.map((each) => describeEffect(each)))
  return { ...outcome, error: `${outcome.error} It had already started these tools, whose effects stand: ${listed}.` }
}

/** Equal entries are counted, and a long list is cut, as a durable tool may have made thousands of calls. */
function listBriefly(effects: readonly string[]): string {
  if (effects.length <= maxEffectsNamed) return effects.join(', ')
  const counts = new Map<string, number>()
  for (const effect of effects) counts.set(effect, (counts.get(effect) ?? 0) + 1)
  const named = [...counts]
    .slice(0, maxEffectsNamed)
    .map(([effect, count]) => (count > 1 ? `${effect} ${count} times` : effect))
  return named.join(', ') + (counts.size > maxEffectsNamed ? `, and ${counts.size - maxEffectsNamed} more` : '')
}

/** The calls in and beneath a call that have started and are not read-only. */
export function callsWithEffects(call: Call): Call[] {
  return call.starts.some((start) => !start.readOnly) ? [call] : callsBeneath(call).flatMap(callsWithEffects)
}

/** A call's name and outcome for a model, with up to `maxArguments` characters of the arguments that it ran with. */
export function describeEffect({ item, result, approval }: Call, maxArguments?: number): string {
  const text = isAmended(approval?.decision) ? JSON.stringify(approval.decision.amendedInput) : item.arguments
  const shown = maxArguments ? ` ${text.slice(0, maxArguments).toWellFormed()}` : ''
  return `${item.name}${shown} (${result?.ok ? 'succeeded' : (result?.code ?? 'outcome_unknown')})`
}
