import type { Item } from 'pawl'
import { clippedWarning, clipToFit } from './clip.ts'
import type { Compactor } from './compactor.ts'
import { canCut, isFromUser, isInputMessage, lastRequest, startOfClosingMessages } from './cuts.ts'
import { summarise, transcriptOf } from './summarise.ts'
import { summaryOf } from './summary.ts'
import { isWithinTurn, shares, viewOf } from './view.ts'

const nearlyFull = 0.9
const mostSummaryTokens = 6000

/**
 * The history within `room` tokens, or nothing if no summary makes it fit. Older items are summarised when it nears
 * `target`, which is lower than `room` only after an overflow.
 */
export async function fit(compactor: Compactor, room: number, target: number): Promise<readonly Item[] | undefined> {
  const { items, meter } = compactor
  const view = viewOf(compactor, room)
  if (meter.items(view) <= Math.min(room, target * nearlyFull)) return view

  const budget = Math.min(room * shares.summary, mostSummaryTokens)
  const recent = startOfRecent(compactor, target * shares.recent)
  const firstEnd = target >= room && holdsOnlyRequest(compactor, recent, room) ? 0 : recent
  // The later ends are for a last response that is too long by itself, or has too many calls to show any of each result.
  const ends = [firstEnd, startOfClosingMessages(items), items.length - 1, items.length]
  for (const end of ends.filter((at) => at === 0 || canCut(items, at))) {
    await summariseUpTo(compactor, end, budget)
    const whole = viewOf(compactor, room)
    const clipped = clipToFit(whole, room, meter)
    if (clipped && clipped !== whole) compactor.warn(clippedWarning)
    if (clipped) return clipped
  }
  return undefined
}

/** A short first request would be shown again after its own summary, which could only make the history longer. */
function holdsOnlyRequest({ items, meter }: Compactor, end: number, room: number): boolean {
  const request = lastRequest(items, end)
  return request.length === end && isWithinTurn(items, end) && meter.items(request) <= room * shares.request
}

/** Where the items begin that stay as they are: those within `budget`, and at least the last request or step. */
function startOfRecent({ items, meter, summary }: Compactor, budget: number): number {
  const covered = summary?.covered ?? 0
  const closing = startOfClosingMessages(items)
  const isNewTurn = closing < items.length && items[closing - 1]?.type !== 'tool_result'
  let turnStart = isNewTurn ? closing : undefined
  let start = turnStart
  let size = meter.items(items.slice(closing))
  for (let at = closing - 1; at >= covered; at--) {
    const item = items[at]!
    size += meter.items([item])
    if (size > budget && start !== undefined) break
    const continuesRequest = isFromUser(items[at - 1]) && isInputMessage(item)
    if (!canCut(items, at) || continuesRequest) continue
    start = at
    if (isFromUser(item)) turnStart = at
  }
  return turnStart ?? start ?? covered
}

/** Saves after each batch, so that a long history which is interrupted does not start over. */
async function summariseUpTo(compactor: Compactor, end: number, budget: number): Promise<void> {
  const { items, meter, summariser } = compactor
  let transcript = ''
  let size = 0
  for (let at = compactor.summary?.covered ?? 0; at < end;) {
    const item = items[at++]!
    const line = transcriptOf(item, summariser)
    transcript += line
    if (line) size += Math.min(meter.items([item]), summariser.limit)
    if (at < end && (size < 4 * summariser.limit || !canCut(items, at))) continue
    const digest = await summarise(summariser, compactor.summary, transcript, budget).catch((error: unknown) => {
      compactor.saveFailure(error)
      throw error
    })
    compactor.saveSummary(summaryOf(digest, items, at))
    transcript = ''
    size = 0
  }
}
