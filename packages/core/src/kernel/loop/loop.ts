import type { Agent } from '../../define/agent/agent.ts'
import { parseModelAnswer, type Validation } from '../../define/contracts/arguments.ts'
import { MaxToolIterationsError, OutputError } from '../../define/contracts/errors.ts'
import { assistantTexts } from '../../define/contracts/items.ts'
import type { Ending } from '../../define/contracts/result.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import { postponeToNextRun } from '../call/execute.ts'
import type { Suspended } from '../call/executor.ts'
import { advanceCalls } from '../call/schedule.ts'
import { note } from '../scope/facts.ts'
import type { Scope } from '../scope/scope.ts'
import { openCalls, textOf } from '../state/tree.ts'
import type { Frame } from '../state/types.ts'
import { OvertakenError } from '../step/call-runner.ts'
import { toolsOfStoredStep } from '../step/stored-step.ts'
import { takeStep } from '../step/take-step.ts'
import { decide, isBetweenSteps, type Action } from './decide.ts'
import { failsBudgetCheck, isSpent, matchStopCondition, withinBudgets } from './limits.ts'

/** Background results and steering messages that wait for the root agent. It gets them just before a model call. */
export interface Arrivals {
  has(): boolean
  /** Whether a steering message is among them. */
  isSteered(): boolean
  /** Adds them to the history, unless other input reaches the store first. */
  give(scope: Scope): Promise<void>
}

/** A sub-agent's loop: does what comes next until it ends or has to wait. The root agent's is `runRoot`. */
export async function runAgent(scope: Scope): Promise<Ending | Suspended> {
  while (true) {
    const ending = await takeNextAction(scope)
    if (ending) return ending
  }
}

/** One round of the loop: decides from the log what comes next, and does it. Gives nothing if there is more to do. */
export async function takeNextAction(scope: Scope, arrivals?: Arrivals): Promise<Ending | Suspended | undefined> {
  const { agent, frame, budgets, memo } = scope
  const action = await nextAction(scope, !!arrivals?.has())
  switch (action.type) {
    case 'call_model':
      if (scope.clock.isRunningOut?.()) return postponeToNextRun(scope.clock)
      // What it is given may change who is in charge, so the loop decides again.
      if (arrivals?.has()) return arrivals.give(scope).then(() => undefined)
      // Other agents may have begun model calls since the budgets were looked at.
      if (budgets.some(isSpent)) return undefined
      memo.isSteered = arrivals?.isSteered
      memo.stepTools = await withinBudgets(budgets, () => takeStep(scope).catch(unlessOvertaken))
      return undefined
    case 'advance_calls': {
      memo.stepTools ??= { tools: await toolsOfStoredStep(scope, frame, frame.steps.length - 1) }
      const suspensions = [...(await advanceCalls(scope, openCalls(frame), memo.stepTools)).values()]
      return suspensions.find(({ error }) => error) ?? suspensions[0]
    }
    case 'read_output': {
      const output = await untilStopped(scope.stopper, readOutput(agent, frame))
      if (output.ok) return { status: 'done', output: output.value }
      if (frame.repairedStep !== undefined) throw outputError(output.issues)
      note(scope, { type: 'repair', parent: frame.parentId, text: repairPrompt(output.issues) })
      return undefined
    }
    case 'stop':
      return { status: 'stopped', reason: action.reason }
    case 'exceed_iterations':
      throw new MaxToolIterationsError(
        `The agent made ${frame.steps.length} model calls without finishing. Raise maxToolIterations, or send a new message to carry on.`,
      )
  }
}

/** An overtaken response is no failure: the loop decides again, and lets the message join first. */
function unlessOvertaken(error: unknown): undefined {
  if (!(error instanceof OvertakenError)) throw error
}

/** Asks the app's stop conditions and budget checks only when their answers matter. */
async function nextAction(scope: Scope, hasArrivals: boolean): Promise<Action> {
  const { frame, budgets } = scope
  const { maxToolIterations, stopConditions } = scope.agent['~config']
  const stoppedBy = stopConditions && isBetweenSteps(frame) ? await matchStopCondition(scope) : undefined
  const situation = { stoppedBy, hasArrivals, maxToolIterations, isOverBudget: budgets.some(isSpent) }
  const action = decide(frame, situation)
  if (action.type !== 'call_model' || budgets.length === 0) return action
  return decide(frame, { ...situation, isOverBudget: await failsBudgetCheck(scope) })
}

/** The agent's output, from its last step: the text, or what the `output` schema makes of it. */
export async function readOutput(agent: Agent, frame: Frame): Promise<Validation> {
  const { output } = agent['~config']
  if (!output) return { ok: true, value: textOf(frame) }
  // Messages before the last are commentary.
  const parsed = parseModelAnswer(assistantTexts(frame.steps.at(-1)?.items ?? []).at(-1) ?? '')
  return parsed.ok ? output.validate(parsed.value) : parsed
}

/** What the model is told about an output that does not fit. */
function repairPrompt(issues: string): string {
  return `Your answer does not fit the required schema. ${issues}\nAnswer again, with the JSON alone.`
}

/** The error for an output that does not fit. */
export function outputError(issues: string): OutputError {
  return new OutputError(`The model's answer does not fit the agent's output schema. ${issues}`)
}
