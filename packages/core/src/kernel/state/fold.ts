import { isFromSender, type LogEntry } from '../log/entries.ts'
import { expectFrame, fail } from './expect.ts'
import { deliverResult, moveToBackground } from './fold-background.ts'
import { addRequest, addResult, addStart, applyDecision, beginChild, takeStartBack } from './fold-call.ts'
import { joinTurn, pruneInbox, recordInput, withdrawInput } from './fold-inbox.ts'
import { addInnerCall, beginDurable } from '../../features/durable/fold.ts'
import { addRepair, addStep, applyPatch, charge } from './fold-step.ts'
import { beginTurn, endTurn, noteProgress, release, takeLease } from './fold-turn.ts'
import { unloadHistory } from '../../features/checkpoints/fold.ts'
import type { ThreadState } from './types.ts'

/**
 * Applies the next entry. It does no I/O and reads no clock, so equal entries give equal state in any process. It
 * changes `state` in place, so that a long thread costs no more than its length. Throws on an entry that cannot follow.
 */
export function fold(state: ThreadState, entry: LogEntry): void {
  const needsLease = entry.type !== 'lease' && !isFromSender(entry)
  if (needsLease && state.lease?.writer !== entry.writer) fail('its writer does not hold the lease')
  apply(state, entry)
  noteProgress(state, entry)
  if (needsLease) pruneInbox(state)
  state.length++
}

function apply(state: ThreadState, entry: LogEntry): void {
  switch (entry.type) {
    case 'input':
      return recordInput(state, entry)
    case 'withdraw':
      return withdrawInput(state, entry)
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
      return applyDecision(state, entry)
    case 'start':
      return addStart(state, entry)
    case 'unstart':
      return takeStartBack(state, entry)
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
  }
}
