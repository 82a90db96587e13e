import type { RunnerResult, StepContext, Usage } from 'pawl'
import type { Summary } from './summary.ts'

/** What compaction keeps in an agent's state. */
interface Kept {
  summary: Summary
  /** How many tokens the provider counts for each one that the meter does, if more. */
  scale: number
  /** What summaries have used that no step has reported yet. */
  usage: Partial<Usage>
}

/** Compaction's part of the state. Each field has its own key, so that changing one does not log the others again. */
export interface Ledger {
  get<Field extends keyof Kept>(field: Field): Kept[Field] | undefined
  set<Field extends keyof Kept>(field: Field, value: Kept[Field] | undefined): void
}

/** The ledger of the compaction that has `depth` others around it. */
export function ledgerOf(ctx: StepContext, depth: number): Ledger {
  const prefix = `pawl.compaction${depth || ''}.`
  return {
    get: (field) => (ctx.state[prefix + field] ?? undefined) as never,
    set: (field, value) => ctx.setState({ [prefix + field]: value }),
  }
}

/** A result's usage, with what is owed added to it. */
export function withOwed(ledger: Ledger, { usage }: RunnerResult): Partial<Usage> {
  const total = { ...usage, modelCalls: usage?.modelCalls ?? 1 }
  for (const [key, owed] of Object.entries(ledger.get('usage') ?? {}) as [keyof Usage, number][]) {
    total[key] = (total[key] ?? 0) + owed
  }
  return total
}
