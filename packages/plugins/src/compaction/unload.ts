import type { StepContext } from 'pawl'
import type { Compactor } from './compactor.ts'
import { isFromUser } from './cuts.ts'
import type { Ledger } from './ledger.ts'
import { summaryText } from './summary-message.ts'
import { summaryOf } from './summary.ts'
import { isWithinTurn } from './view.ts'

/** Unloads the turns that the summary stands for. A turn that it covers in part stays, as its request is shown again. */
export function unloadSummarised({ items, summary }: Compactor, ledger: Ledger, ctx: StepContext): void {
  if (!summary) return
  // Unloading is for good, while the latest turn may yet be refused and left out, with any summary of it.
  const endsBeforeLatestTurn = items.some((_item, at) => at >= summary.covered && !isWithinTurn(items, at))
  if (!endsBeforeLatestTurn) return
  for (let at = summary.covered; at > 0; at--) {
    const item = items[at]
    const mayBeginTurn = isFromUser(item) && (at === summary.covered || !isFromUser(items[at - 1]))
    if (!mayBeginTurn || !ctx.unload(item, summaryText(summary))) continue
    const covered = summary.covered - at
    ledger.set({ summary: covered > 0 ? summaryOf(summary, items.slice(at), covered) : undefined, spare: undefined })
    return
  }
}
