import type { Item } from 'pawl'
import { clipToFit } from './clip.ts'
import type { Meter } from './meter.ts'
import { summarise, transcriptOf, type Summariser } from './summarise.ts'
import { canCut, isFromUser, shares, summaryOf, viewOf, type Summary } from './summary.ts'

/** One model call's history, and what it takes to shorten it. */
export interface Compactor {
  items: readonly Item[]
  summary: Summary | undefined
  meter: Meter
  summariser: Summariser
  /** Stores what the summariser has used, and its summary if it made one. */
  save(summary?: Summary): void
}

const nearlyFull = 0.9
const mostSummaryTokens = 6000

/**
 * The history within `room` tokens, or nothing if no summary makes it fit. Older items are summarised when it nears
 * `target`, which is lower than `room` only after an overflow.
 */
export async function fit(compactor: Compactor, room: number, target: number): Promise<readonly Item[] | undefined> {
  const { items, meter } = compactor
  const view = (): readonly Item[] => viewOf(items, compactor.summary, room, meter)
  const budget = Math.min(room * shares.summary, mostSummaryTokens)
  if (meter.items(view()) > target * nearlyFull) {
    const end = startOfRecent(compactor, target * shares.recent)
    // A short first message would be shown again after its own summary, which could only add to the request.
    const isOnlyRequest =
      end === 1 && isFromUser(items[0]) && !isFromUser(items[1]) && meter.items([items[0]]) <= room * shares.request
    if (!isOnlyRequest || target < room) await summariseUpTo(compactor, end, budget)
  }
  const clipped = clipToFit(view(), room, meter)
  if (clipped) return clipped
  // The last response is too long by itself, or has too many calls to show anything of each result.
  await summariseUpTo(compactor, items.length, budget)
  return clipToFit(view(), room, meter)
}

/** Where the items begin that stay as they are: those within `budget`, and at least the last message or step. */
function startOfRecent({ items, meter, summary }: Compactor, budget: number): number {
  const covered = summary?.covered ?? 0
  let start: number | undefined
  let turnStart: number | undefined
  for (let at = items.length - 1, size = 0; at >= covered; at--) {
    const item = items[at]!
    size += meter.items([item])
    if (size > budget && start !== undefined) break
    if (!canCut(items, at)) continue
    start = at
    if (isFromUser(item)) turnStart = at
  }
  return turnStart ?? start ?? covered
}

/** Saves after each batch, so that a long history which is interrupted does not start over. */
async function summariseUpTo(compactor: Compactor, end: number, budget: number): Promise<void> {
  const { items, summariser } = compactor
  let transcript = ''
  let size = 0
  for (let at = compactor.summary?.covered ?? 0; at < end;) {
    const line = transcriptOf(items[at++]!, summariser)
    transcript += line
    size += summariser.count(line)
    if (at < end && (size < 4 * summariser.limit || !canCut(items, at))) continue
    let made: Summary | undefined
    try {
      made = summaryOf(await summarise(summariser, compactor.summary?.text ?? '', transcript, budget), items, at)
      compactor.summary = made
    } finally {
      compactor.save(made)
    }
    transcript = ''
    size = 0
  }
}
