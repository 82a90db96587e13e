import type { StepTools } from '../call/schedule.ts'
import { PluginError, RunnerError } from '../../define/contracts/errors.ts'
import type { RunnerResult } from '../../define/contracts/runner.ts'
import { throwIfStopped } from '../../define/contracts/stopper.ts'
import { throwUnlessRunning } from '../scope/clock.ts'
import { progressOf, warn } from '../scope/contexts.ts'
import { callOut } from '../scope/facts.ts'
import type { Scope } from '../scope/scope.ts'
import { shownHistory, standInFor } from '../state/shown-history.ts'
import { callRunner } from './call-runner.ts'
import { keepMatching } from './head-starts.ts'
import { failAttempt, beginResponse, finishResponse, noteSpent, type OpenResponse } from './open-response.ts'
import { noteStep } from './note-step.ts'
import { isRegenerating, plainPlan, planStep } from './plan.ts'
import { recover } from './recover.ts'
import { mayBeAboutHistory, mayHoldRefusedItems, waysToShorten, type Stretch } from './refused-history.ts'
import { resolveTools } from './resolve-tools.ts'
import { stepContext } from './step-context.ts'

/** A model's finished response, which is not in the log yet. */
interface Answered {
  response: OpenResponse
  result: RunnerResult
  leftOut: Stretch[] | undefined
}

const historyLeftOut = {
  code: 'history_left_out',
  message: 'The model was not shown a part of the conversation, because its provider has refused that part.',
}

/** Makes one model call and notes it. The append is left to what follows, which saves a trip to the store. */
export async function takeStep(scope: Scope): Promise<StepTools> {
  const { frame } = scope
  // The message that is answered anew is in the history, and must not be what is left out.
  const mayShorten = mayHoldRefusedItems(frame) && !isRegenerating(scope)
  const { response, result, leftOut } = await (mayShorten ? askPastRefusals(scope) : askModel(scope))
  try {
    if (leftOut ?? frame.memory.substitutes?.some(({ isRefused }) => isRefused)) warn(scope, historyLeftOut)
    noteStep(scope, response.plan, { ...result, items: finishResponse(response, result.items) }, leftOut)
    if (response.ready) keepMatching(response.plan, response.ready, frame.steps.at(-1)?.calls ?? [])
    return { tools: response.plan.toolList.byName, headStarts: response.ready }
  } catch (error) {
    failAttempt(response)
    throw error
  } finally {
    response.isOver = true
  }
}

async function askModel(
  scope: Scope,
  leftOut?: Stretch[],
  onBegin?: (response: OpenResponse) => void,
): Promise<Answered> {
  const { memory } = scope.frame
  const history = shownHistory(
    memory,
    leftOut?.map(([from, to]) => standInFor(memory, from, to)),
  )
  const progress = () => Object.assign(stepContext(scope), progressOf(scope))
  const { plugins, dynamicParams, toolList, instructions = '' } = scope.agent['~config']
  // While calls wait in the background, the full plan adds the tool that withdraws them.
  const plan =
    plugins.length > 0 || dynamicParams || scope.state.background.length > 0
      ? await callOut(scope, async () => planStep(scope, await resolveTools(scope), { history, progress }))
      : plainPlan(scope.agent, { toolList, instructions }, history)
  // A new answer must not repeat the effects of the old one.
  if (isRegenerating(scope)) plan.params.toolChoice = 'none'
  throwUnlessRunning(scope)
  const response = beginResponse(scope, plan)
  onBegin?.(response)
  try {
    return { response, result: await callRunner(response), leftOut }
  } catch (error) {
    discard(response)
    throwIfStopped(scope.stopper)
    throw error
  }
}

/** Asks with the whole history and then, for as long as the answer is a refusal, with less of it. */
async function askPastRefusals(scope: Scope): Promise<Answered> {
  const { frame } = scope
  let response: OpenResponse | undefined
  let filtered: Answered | undefined

  async function attempt(ways: Stretch[][]): Promise<Answered> {
    // A filtered response was paid for too.
    if (filtered) noteSpent(filtered.response, filtered.result)
    response = filtered = undefined
    const answered = await askModel(scope, ways[0] && ways.flat(), (begun) => (response = begun))
    const isFiltered = answered.result.finishReason === 'filtered' && answered.response.isFilteredByProvider
    if (!isFiltered || !frame.followsFailure) return answered
    discard((filtered = answered).response)
    throw new RunnerError('The response was filtered.', { kind: 'invalid_request' })
  }

  function suspects(error: unknown): ReturnType<typeof waysToShorten> | undefined {
    // The failure of another model that a hook calls, such as a summariser, says nothing of this history.
    const isOwn = filtered || response?.hasRunnerFailed || error instanceof PluginError
    const mayAskAgain = isOwn && !scope.stopper.reason && !response?.sent.hosted
    return mayAskAgain && mayBeAboutHistory(frame, error) ? waysToShorten(frame, error) : undefined
  }

  return attempt([])
    .catch((error) => recover(error, { suspects, attempt }))
    .catch((error) => (filtered ? { ...filtered, leftOut: undefined } : Promise.reject(error)))
}

function discard(response: OpenResponse): void {
  failAttempt(response)
  response.isOver = true
}
