import { backgroundCalls, findRequest, isRunning, unfinishedTurn } from './tree.ts'
import type { Call, Frame, PersonRequest, ThreadState, Turn } from './types.ts'

// What the fold looks up for an entry. Each throws if the entry cannot follow those before it, which means damage.

/** Refuses the entry that is being folded. */
export function fail(problem: string): never {
  throw new Error(problem)
}

/** The unfinished turn. A background call that was running when its turn was stopped still counts in that turn. */
export function expectTurn(state: ThreadState): Turn {
  return (
    unfinishedTurn(state) ??
    (backgroundCalls(state).some(isRunning) ? state.lastTurn : undefined) ??
    fail('no turn is open')
  )
}

/** The frame that an entry belongs to. */
export function expectFrame(state: ThreadState, { parent }: { parent?: string | undefined }): Frame {
  if (parent === undefined) return expectTurn(state).root
  return expectOpenCall(state, parent).child ?? fail('its sub-agent has not begun')
}

/** A frame whose calls all have their results. */
export function expectIdle(frame: Frame): Frame {
  return frame.steps.at(-1)?.open ? fail('calls before it have no result') : frame
}

/** A call that has no result. */
export function expectOpenCall(state: ThreadState, id: string): Call {
  const call = state.calls.get(id)
  return call && !call.result ? call : fail('its call is unknown or already has a result')
}

/** A request that is still to be decided. */
export function expectOpenRequest(state: ThreadState, id: string): { call: Call; request: PersonRequest } {
  const found = findRequest(state, id)
  return found && !found.request.decision && !found.call.result ? found : fail('its request is unknown or closed')
}
