import type { Usage } from 'pawl'
import type { StateAccess } from '../tool-search/loaded.ts'
import type { Summary } from './summary.ts'

/** What compaction keeps in an agent's state. */
export interface Kept {
  summary: Summary
  /** The last summary that held only answered turns. It serves if a failed turn is later left out of the history. */
  spare: Summary
  /** The first turn in which the summariser has failed since it last wrote a summary. */
  failedTurn: string
  /** How many tokens the provider counts for each one that the meter does, if more. */
  scale: number
  /** What summaries have used that no step has reported yet. */
  usage: Partial<Usage>
  /** The same, by model. */
  usageByModel: Record<string, Partial<Usage>>
}

/** Compaction's part of the state. Each field has its own key, so that changing one does not log the others again. */
export interface Ledger {
  get<Field extends keyof Kept>(field: Field): Kept[Field] | undefined
  /** Stores the fields together, so that no crash comes between them. */
  set(fields: Partial<Kept>): void
}

/** The ledger, for one model call, of the compaction that has `depth` others around it. */
export function ledgerOf({ state, setState }: StateAccess, depth: number): Ledger {
  const prefix = `pawl.compaction${depth || ''}.`
  const changed: Partial<Kept> = {}
  return {
    get: (field) => (field in changed ? changed[field] : ((state[prefix + field] ?? undefined) as never)),
    set(fields) {
      Object.assign(changed, fields)
      setState(Object.fromEntries(Object.entries(fields).map(([field, value]) => [prefix + field, value])))
    },
  }
}
