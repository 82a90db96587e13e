import { ConfigError } from '../../define/contracts/errors.ts'
import { failure, type Item, type ToolOutcome } from '../../define/contracts/items.ts'
import type { FinishReason, RunnerResult } from '../../define/contracts/runner.ts'
import { addUsage } from '../../define/contracts/usage.ts'
import { noteResult } from '../call/commit.ts'
import { note } from '../scope/facts.ts'
import type { Scope } from '../scope/scope.ts'
import { openCalls } from '../state/tree.ts'
import { isChosen, type StepPlan } from './plan.ts'
import type { Stretch } from './refused-history.ts'

/** The most tool names that the model is given when it calls one that it cannot. */
const maxNamesListed = 10

/** Notes a response, and the result of each call that its step did not allow. They share an append, so no resume finds such a call open. */
export function noteStep(scope: Scope, plan: StepPlan, result: RunnerResult, leftOut: Stretch[] | undefined): void {
  const { frame } = scope
  const { items, finishReason = 'stop', usage, provider, usageByModel: otherModels } = result
  const stray = plan.toolList.providerTools.find(
    ({ name, hosted }) => hosted && items.some((item) => isCallOf(item, name)),
  )
  if (stray) throw new ConfigError(`The provider does not run "${stray.name}" itself. Give that tool an execute.`)
  const ownTools = plan.ownTools.filter((name) => items.some((item) => isCallOf(item, name)))
  note(scope, {
    type: 'step',
    parent: frame.parentId,
    items,
    finishReason,
    usage: addUsage({ ...usage, modelCalls: usage?.modelCalls ?? 1 }),
    agent: scope.agent.name,
    model: result.model || plan.params.model,
    provider,
    otherModels,
    ownTools: ownTools.length > 0 ? ownTools : undefined,
    leftOut,
  })
  for (const call of openCalls(frame)) {
    const outcome = refusalOf(plan, finishReason, call.item.name)
    if (outcome) noteResult(scope, call, { outcome })
  }
}

function isCallOf(item: Item, name: string): boolean {
  return item.type === 'tool_call' && item.name === name
}

function refusalOf({ toolList, params }: StepPlan, finishReason: FinishReason, name: string): ToolOutcome | undefined {
  if (finishReason === 'length' || finishReason === 'filtered') {
    return failure('cancelled', `The call did not run, because the response was cut short (${finishReason}).`)
  }
  if (toolList.byName.has(name) && isChosen(params.toolChoice, name)) return undefined
  const wanted = name.slice(0, 100)
  const allowed = toolList.tools.flatMap((tool) =>
    (!tool.provider || tool.execute) && isChosen(params.toolChoice, tool.name) ? tool.name : [],
  )
  const alternatives =
    allowed.length > maxNamesListed
      ? `The nearest of the ${allowed.length} available: ${nearestNames(wanted, allowed, maxNamesListed / 2).join(', ')}`
      : `Available: ${allowed.join(', ') || 'none'}`
  return failure('unknown_tool', `No tool "${wanted}" can be called now. ${alternatives}.`)
}

/** The `count` names that have the most in common with `wanted`, the nearest first. */
function nearestNames(wanted: string, names: readonly string[], count: number): string[] {
  const wantedPairs = letterPairs(wanted)
  const likeness = (name: string): number => {
    const pairs = letterPairs(name)
    return [...pairs].filter((pair) => wantedPairs.has(pair)).length / (pairs.size + wantedPairs.size)
  }
  return names
    .map((name) => ({ name, score: likeness(name) }))
    .sort((a, b) => b.score - a.score)
    .slice(0, count)
    .map(({ name }) => name)
}

function letterPairs(name: string): Set<string> {
  const letters = ` ${name.toLowerCase().replace(/[\W_]/g, '')} `
  return new Set(Array.from({ length: letters.length - 1 }, (_, at) => letters.slice(at, at + 2)))
}
