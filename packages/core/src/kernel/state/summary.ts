import type { ThreadSummary } from '../../define/contracts/thread.ts'
import type { LogEntry } from '../log/entries.ts'
import { dueAt } from './due.ts'
import { fold } from './fold.ts'
import { statusOf } from './status.ts'
import type { ThreadState } from './types.ts'
import { pendingRequests } from './views.ts'

/** Where a thread stands at the time `now`. */
export function summarize(state: ThreadState, now: number): ThreadSummary {
  const { lastTurn, lease, usageByModel } = state
  const status = lastTurn ? statusOf(state, lastTurn, now) : { status: 'empty' as const }
  const due = Math.ceil(dueAt(state))
  return {
    ...status,
    pending: pendingRequests(state, lastTurn),
    usageByModel,
    ...(due < Infinity && { dueAt: due }),
    ...(status.status === 'running' && lease && { heldUntil: lease.until }),
  }
}

/** Where a thread will stand once some entries have been folded that count only when they are stored. */
export function summarizeAfter(state: ThreadState, entries: readonly LogEntry[]): ThreadSummary {
  // Of a summary's sources, a message that joins a turn changes only the inbox. Other entries change what is copied here.
  const { memory, lastTurn } = state
  const preview: ThreadState = { ...state, memory: { ...memory }, ...(lastTurn && { lastTurn: { ...lastTurn } }) }
  for (const entry of entries) {
    if (entry.type === 'join') preview.inbox = preview.inbox.filter(({ turnId }) => turnId !== entry.turnId)
    else fold(preview, entry)
  }
  return summarize(preview, Date.now())
}
