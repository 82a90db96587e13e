import type { Frame } from '../state/types.ts'

/** What an agent does next. */
export type Action =
  | { type: 'call_model' }
  | { type: 'advance_calls' }
  | { type: 'read_output' }
  | { type: 'stop'; reason: string }
  | { type: 'exceed_iterations' }

/** What `decide` needs to know beyond the agent's frame. */
export interface Situation {
  /** The type of the first stop condition that matches. */
  stoppedBy?: string | undefined
  isOverBudget?: boolean
  /** Whether a message or a background result is waiting to be given to the agent. */
  hasArrivals?: boolean
  maxToolIterations: number
}

/** What comes next. It is pure, and the same for a fresh turn, a resumed one and a sub-agent. */
export function decide(frame: Frame, { stoppedBy, isOverBudget, hasArrivals, maxToolIterations }: Situation): Action {
  const step = frame.steps.at(-1)
  if (step?.open) return { type: 'advance_calls' }
  if (step?.finishReason === 'length' || step?.finishReason === 'filtered') {
    return { type: 'stop', reason: step.finishReason }
  }
  const hasIterationsLeft = frame.steps.length < maxToolIterations
  if (!frame.owesAnswer && !isBetweenSteps(frame)) {
    if (hasArrivals && hasIterationsLeft && !isOverBudget) return { type: 'call_model' }
    // A turn with no steps was begun only to advance a background call, which is still waiting.
    return step ? { type: 'read_output' } : { type: 'stop', reason: 'pending' }
  }
  if (stoppedBy !== undefined) return { type: 'stop', reason: stoppedBy }
  if (isOverBudget) return { type: 'stop', reason: 'budget' }
  return { type: hasIterationsLeft ? 'call_model' : 'exceed_iterations' }
}

/** Whether the last step is complete and asks for another, which is when stop conditions are checked. */
export function isBetweenSteps({ steps }: Frame): boolean {
  const step = steps.at(-1)
  return !!step && !step.open && (step.calls.length > 0 || step.finishReason === 'continue')
}
