import type { ThreadSummary } from '../../define/contracts/thread.ts'
import { unloadHistory } from '../../features/checkpoints/fold.ts'
import { addInnerCall, beginDurable } from '../../features/durable/fold.ts'
import { emptyMemory } from './create.ts'
import { summarize } from './due.ts'
import { isFromSender, type LogEntry } from './entries.ts'
import { deliverResult, leaveBackgroundBehind, moveToBackground } from './fold-background.ts'
import { addDecision, addRequest, addResult, addStart, beginChild, takeStartBack } from './fold-call.ts'
import { addRepair, addStep, applyPatch, charge } from './fold-step.ts'
import { beginTurn, endTurn, noteProgress, release, takeLease } from './fold-turn.ts'
import { joinTurn, pruneInbox, recordInput, recordTry, withdrawInput } from './inbox.ts'
import { expectFrame, expectOpenCall, fail } from './tree.ts'
import type { ThreadState } from './types.ts'

/** The entries after which an input in the inbox may have served its purpose. */
const meetsInputs = new Set(['turn', 'join', 'decision', 'result', 'fork', 'end'])

/**
 * Applies the next entry. It does no I/O and reads no clock, so equal entries give equal state in any process. It
 * changes `state` in place, so that a long thread costs no more than its length. Throws on an entry that cannot follow.
 */
export function fold(state: ThreadState, entry: LogEntry): void {
  const needsLease = entry.type !== 'lease' && !isFromSender(entry)
  if (needsLease && state.lease?.writer !== entry.writer) fail('its writer does not hold the lease')
  apply(state, entry)
  noteProgress(state, entry)
  if (meetsInputs.has(entry.type)) pruneInbox(state)
  state.length++
  state.lastWriter = entry.writer
}

function apply(state: ThreadState, entry: LogEntry): void {
  switch (entry.type) {
    case 'input':
      return recordInput(state, entry)
    case 'withdraw':
      return withdrawInput(state, entry)
    case 'try':
      return recordTry(state, entry)
    case 'join':
      return joinTurn(state, entry)
    case 'lease':
      return takeLease(state, entry)
    case 'release':
      return release(state, entry)
    case 'turn':
      return beginTurn(state, entry)
    case 'end':
      return endTurn(state, entry)
    case 'step':
      return addStep(state, entry)
    case 'spend':
      return charge(state, expectFrame(state, entry), entry.usageByModel)
    case 'unload':
      return unloadHistory(state, entry)
    case 'checkpoint':
    case 'data':
      return
    case 'warning':
      return void state.lastTurn?.warnings.push({ code: entry.code, message: entry.message })
    case 'repair':
      return addRepair(state, entry)
    case 'state':
      return applyPatch(state, entry)
    case 'ask':
      return addRequest(state, entry)
    case 'decision':
      return addDecision(state, entry)
    case 'start':
      return addStart(state, entry)
    case 'unstart':
      return takeStartBack(state, entry)
    case 'postpone':
      return void (expectOpenCall(state, entry.callId).retryAt = entry.retryAt)
    case 'child':
      return beginChild(state, entry)
    case 'durable':
      return beginDurable(state, entry)
    case 'call':
      return addInnerCall(state, entry)
    case 'result':
      return addResult(state, entry)
    case 'background':
      return moveToBackground(state, entry)
    case 'deliver':
      return deliverResult(state, entry)
    case 'fork':
      return leaveBackgroundBehind(state, entry)
  }
}

/** Where a thread will stand once some entries have been folded that count only when they are stored. */
export function summarizeAfter(state: ThreadState, entries: readonly LogEntry[]): ThreadSummary {
  // Of a summary's sources, a message that joins a turn changes only the inbox. Other entries change what is replaced here.
  const { lastTurn } = state
  const preview: ThreadState = { ...state, memory: emptyMemory(), lastTurn: lastTurn && { ...lastTurn } }
  for (const entry of entries) {
    if (entry.type === 'join') preview.inbox = preview.inbox.filter(({ turnId }) => turnId !== entry.turnId)
    else fold(preview, entry)
  }
  return summarize(preview, Date.now())
}
