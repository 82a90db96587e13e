import { callSignature } from '../../define/contracts/arguments.ts'
import { failure, type ToolOutcome } from '../../define/contracts/items.ts'
import { cancellationOf } from './closing.ts'
import type { Fact } from './entries.ts'
import { namesDownTo, openCallsBeneath, ownBackgroundCalls, requestOf, topCallOf } from './tree.ts'
import type { Call, ThreadState } from './types.ts'

/** The most calls that may wait in a thread's background. */
const maxBackgroundCalls = 100

/** What the model is told of a call that goes on in the background. */
export function placeholderOutcome(): ToolOutcome {
  return failure(
    'pending',
    'This call has not finished. It is waiting, for example for approval, and goes on in the background. Do not make it ' +
      'again, and do not say that it is done. You will be told the outcome later, under a repeat of this call.',
  )
}

/** The facts that move open calls to the background. Those for which it has no room are cancelled. */
export function toBackground(state: ThreadState, calls: readonly Call[], isWaiting: (call: Call) => boolean): Fact[] {
  const room = Math.max(0, maxBackgroundCalls - state.background.length)
  const why = `${maxBackgroundCalls} calls already wait in the background, which is the limit. Some must be decided first`
  return [
    ...calls
      .slice(0, room)
      .map((call): Fact => ({ type: 'background', callId: call.item.id, waiting: isWaiting(call) || undefined })),
    ...calls.slice(room).flatMap((call) => cancellationOf(call, why)),
  ]
}

/** Whether a call that has yet to begin only repeats one that its caller has in the background, or beneath one that is. */
export function repeatsBackgroundCall(state: ThreadState, call: Call): boolean {
  if (hasBegun(call) || call.innerKey !== undefined || topCallOf(state, call).background) return false
  const signature = (each: Call): string => `${namesDownTo(state, each)} ${callSignature(each.item)}`
  const isRepeated = (each: Call): boolean =>
    (each.item.name === call.item.name && signature(each) === signature(call)) ||
    openCallsBeneath(each).some(isRepeated)
  return ownBackgroundCalls(state).some(isRepeated)
}

function hasBegun(call: Call): boolean {
  return !!(requestOf(call) ?? call.child ?? call.inner) || call.starts.length > 0
}
