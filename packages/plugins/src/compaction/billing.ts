// What summaries use waits in the state, so that it is still reported if the agent's own call fails and the turn resumes.
import { addUsage, type RunnerResult, type Usage } from 'pawl'
import type { Kept, Ledger } from './ledger.ts'

type Counts = Partial<Usage>
type ByModel = Kept['usageByModel']

/** The ledger's fields with some calls to the summariser added. */
export function addToBill(ledger: Ledger, results: readonly RunnerResult[]): Partial<Kept> {
  if (results.length === 0) return {}
  const shares = results.map((result) => ({
    [result.model || 'unknown']: usageOf(result),
  }))
  return {
    usage: sum([ledger.get('usage'), ...results.map(usageOf)]),
    usageByModel: sumByModel([owedByModel(ledger), ...shares]),
  }
}

/** The agent's response with what summaries have used added to it, which settles the bill. */
export function withSummaryUsage(result: RunnerResult, ledger: Ledger): RunnerResult {
  const owed = ledger.get('usage')
  if (!owed) return result
  const shares = owedByModel(ledger)
  ledger.set({ usage: undefined, usageByModel: undefined })
  return {
    ...result,
    usage: sum([...Object.values(shares), usageOf(result)]),
    usageByModel: sumByModel([result.usageByModel ?? {}, shares]),
  }
}

/** The input tokens of a response, without those of other models that a later hook called. */
export function ownInputTokens({ usage, usageByModel = {} }: RunnerResult): number {
  return (usage?.inputTokens ?? 0) - (sum(Object.values(usageByModel)).inputTokens ?? 0)
}

/** Older threads hold only the total. */
function owedByModel(ledger: Ledger): ByModel {
  const total = ledger.get('usage')
  return total ? (ledger.get('usageByModel') ?? { unknown: total }) : {}
}

function usageOf({ usage, cacheWriteTokens }: RunnerResult): Counts {
  return { cacheWriteTokens, ...usage, modelCalls: usage?.modelCalls ?? 1 }
}

function sum(all: readonly (Counts | undefined)[]): Counts {
  return all.reduce<Usage>(addUsage, addUsage())
}

function sumByModel(all: readonly ByModel[]): ByModel {
  const totals = new Map<string, Counts>()
  for (const [model, counts] of all.flatMap(Object.entries)) totals.set(model, sum([totals.get(model), counts]))
  return Object.fromEntries(totals)
}
