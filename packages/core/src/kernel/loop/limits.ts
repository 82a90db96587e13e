import { callHook } from '../../define/agent/plugin.ts'
import { copyData } from '../../define/contracts/state.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import { addUsage, addUsageByModel, type Spending } from '../../define/contracts/usage.ts'
import { progressOf, turnContext } from '../scope/contexts.ts'
import { callOut } from '../scope/facts.ts'
import type { Budget, Scope } from '../scope/scope.ts'

/** The type of the first of the agent's stop conditions that matches. */
export function matchStopCondition(scope: Scope): Promise<string | undefined> {
  return callOut(scope, async () => {
    const progress = Object.assign(turnContext(scope), progressOf(scope))
    for (const { type, check } of scope.agent['~config'].stopConditions ?? []) {
      if (await callHook('agent', 'stopConditions', () => check?.(progress))) return type
    }
    return undefined
  })
}

/** Asks the `check` of each budget that binds the agent. Gives whether one of them says to stop. */
export async function failsBudgetCheck(scope: Scope): Promise<boolean> {
  for (const budget of scope.budgets) {
    const { owner } = budget
    const check = owner.agent['~config'].budget?.check
    if (!check) continue
    // A check may add up spending in the store's index, which must then have this turn's.
    await untilStopped(scope.stopper, scope.log.commitResponses())
    const progress = Object.assign(turnContext(owner), progressOf(owner), copyData(spentUnder(budget)))
    if (await callOut(scope, () => callHook('agent', 'budget', () => check(progress)))) budget.hasFailedCheck = true
  }
  return scope.budgets.some(isSpent)
}

/** Whether a budget is used up. */
export function isSpent(budget: Budget): boolean {
  if (budget.hasFailedCheck) return true
  const { tokens = Infinity, modelCalls = Infinity } = budget.owner.agent['~config'].budget ?? {}
  const { usage } = spentUnder(budget)
  return usage.inputTokens + usage.outputTokens >= tokens || usage.modelCalls >= modelCalls
}

/** All that counts against a budget, whether or not the log has it yet. */
function spentUnder({ owner, unlogged }: Budget): Spending {
  let { usage, usageByModel } = owner.frame
  for (const each of unlogged) {
    usage = addUsage(usage, each.usage)
    usageByModel = addUsageByModel(usageByModel, each.usageByModel)
  }
  return { usage, usageByModel }
}

/** Counts a model call against each budget from the moment that it begins. If it fails, it counts until the run ends. */
export async function withinBudgets<T>(budgets: readonly Budget[], modelCall: () => Promise<T>): Promise<T> {
  const reservation = { usage: addUsage({ modelCalls: 1 }), usageByModel: {} }
  for (const { unlogged } of budgets) unlogged.add(reservation)
  const result = await modelCall()
  for (const { unlogged } of budgets) unlogged.delete(reservation)
  return result
}
