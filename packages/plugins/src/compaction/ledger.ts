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
  /** Stores the fields together, so that no crash comes between them. */
  set(fields: Partial<Kept>): void
}

/** The ledger of the compaction that has `depth` others around it. */
export function ledgerOf(ctx: StepContext, depth: number): Ledger {
  const prefix = `pawl.compaction${depth || ''}.`
  return {
    get: (field) => (ctx.state[prefix + field] ?? undefined) as never,
    set: (fields) =>
      ctx.setState(Object.fromEntries(Object.entries(fields).map(([field, value]) => [prefix + field, value]))),
  }
}

/** The usage of some model calls, with what is owed added to it. */
export function withOwed(ledger: Ledger, results: readonly RunnerResult[]): Partial<Usage> {
  const total = { ...ledger.get('usage') }
  for (const { usage } of results) {
    const counts = Object.entries({ ...usage, modelCalls: usage?.modelCalls ?? 1 }) as [keyof Usage, number?][]
    for (const [key, count = 0] of counts) total[key] = (total[key] ?? 0) + count
  }
  return total
}
