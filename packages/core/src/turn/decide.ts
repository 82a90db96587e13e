import type { Frame } from '../log/state.ts'

/** What an agent does next. */
type Action =
  | { type: 'call_model' }
  | { type: 'run_calls' }
  | { type: 'answer' }
  | { type: 'stop'; reason: string }
  | { type: 'exceed_iterations' }

/** What `decide` needs to know beyond the log. */
interface Limits {
  /** The type of the first stop condition that matches. */
  stoppedBy: string | undefined
  isOverBudget: boolean
  maxToolIterations: number
}

/** What comes next. It is pure, and the same for a fresh turn, a resumed one and a sub-agent. */
export function decide(frame: Frame, { stoppedBy, isOverBudget, maxToolIterations }: Limits): Action {
  const { step } = frame
  if (step?.open) return { type: 'run_calls' }
  if (step?.finishReason === 'length' || step?.finishReason === 'filtered') {
    return { type: 'stop', reason: step.finishReason }
  }
  if (step && step !== frame.repaired && !isBetweenSteps(frame)) return { type: 'answer' }
  if (stoppedBy !== undefined) return { type: 'stop', reason: stoppedBy }
  if (isOverBudget) return { type: 'stop', reason: 'budget' }
  return { type: frame.iterations < maxToolIterations ? 'call_model' : 'exceed_iterations' }
}

/** Whether the last step is complete and asks for another, which is when stop conditions are checked. */
export function isBetweenSteps({ step }: Frame): boolean {
  return !!step && !step.open && (step.calls.length > 0 || step.finishReason === 'continue')
}
