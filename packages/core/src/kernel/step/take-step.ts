import { PluginError } from '../../define/contracts/errors.ts'
import type { RunnerResult } from '../../define/contracts/runner.ts'
import { throwIfStopped } from '../../define/contracts/stopper.ts'
import { addUsage } from '../../define/contracts/usage.ts'
import type { StepTools } from '../call/schedule.ts'
import { throwUnlessRunning } from '../scope/clock.ts'
import { progressOf } from '../scope/contexts.ts'
import { callOut } from '../scope/facts.ts'
import type { Scope } from '../scope/scope.ts'
import { shownHistory, standInFor } from '../state/shown-history.ts'
import { callRunner } from './call-runner.ts'
import { keepMatching } from './head-starts.ts'
import { beginResponse, failAttempt, finishResponse, type LiveResponse } from './live-response.ts'
import { noteStep } from './note-step.ts'
import { planStep } from './plan.ts'
import { mayBeAboutHistory, mayHoldRefusedItems, waysToShorten, type Stretch } from './refused-history.ts'
import { resolveTools } from './resolve-tools.ts'
import { stepContext } from './step-context.ts'

/** A model's finished response, which is not in the log yet. */
interface Answered {
  live: LiveResponse
  result: RunnerResult
  leftOut: Stretch[] | undefined
}

/** Makes one model call and notes it. The append is left to what follows, which saves a trip to the store. */
export async function takeStep(scope: Scope): Promise<StepTools> {
  const { frame } = scope
  const { live, result, leftOut } = await (mayHoldRefusedItems(frame) ? askPastRefusals(scope) : askModel(scope))
  try {
    noteStep(scope, live.plan, { ...result, items: finishResponse(live, result.items) }, leftOut)
    if (live.ready) keepMatching(live.plan, live.ready, frame.steps.at(-1)?.calls ?? [])
    return { tools: live.plan.toolList.byName, headStarts: live.ready }
  } catch (error) {
    failAttempt(live)
    throw error
  } finally {
    live.isOver = true
  }
}

async function askModel(scope: Scope, leftOut?: Stretch[], onBegin?: (live: LiveResponse) => void): Promise<Answered> {
  const { memory } = scope.frame
  const history = shownHistory(
    memory,
    leftOut?.map(([from, to]) => standInFor(memory, from, to)),
  )
  const progress = () => Object.assign(stepContext(scope), progressOf(scope))
  const plan = await callOut(scope, async () => planStep(scope, await resolveTools(scope), { history, progress }))
  // A new answer must not repeat the effects of the old one.
  if (scope.state.lastTurn?.message.regenerate && scope.frame.path.length === 0) plan.params.toolChoice = 'none'
  throwUnlessRunning(scope)
  const live = beginResponse(scope, plan)
  onBegin?.(live)
  try {
    return { live, result: await callRunner(live), leftOut }
  } catch (error) {
    discard(live)
    throwIfStopped(scope.stopper)
    throw error
  }
}

/** Asks with the whole history and then, for as long as the answer is a refusal, with less of it. */
async function askPastRefusals(scope: Scope): Promise<Answered> {
  const filtered: Answered[] = []
  let firstError: unknown

  async function tryWithout(leftOut?: Stretch[]): Promise<Answered | undefined> {
    let live: LiveResponse | undefined
    try {
      const answered = await askModel(scope, leftOut, (begun) => (live = begun))
      const isFiltered = answered.result.finishReason === 'filtered' && answered.live.isFilteredByProvider
      if (!isFiltered || !scope.frame.followsFailure) return answered
      discard(answered.live)
      filtered.push(answered)
    } catch (error) {
      throwIfStopped(scope.stopper)
      // The failure of another model that a hook calls, such as a summariser, says nothing of this history.
      const isOwn = live?.hasRunnerFailed || error instanceof PluginError
      if (!isOwn || !mayBeAboutHistory(scope.frame, error)) throw error
      if (!leftOut) firstError = error
    }
    return undefined
  }

  let answered = await tryWithout()
  for (const leftOut of answered ? [] : waysToShorten(scope.frame, firstError)) answered ??= await tryWithout(leftOut)
  if (!answered && firstError) throw firstError
  const final = answered ?? { ...(filtered.pop() as Answered), leftOut: undefined }
  // Filtered responses were paid for too.
  const usage = [final, ...filtered].reduce(
    (sum, { result }) => addUsage(sum, { modelCalls: 1, ...result.usage }),
    addUsage(),
  )
  return { ...final, result: { ...final.result, usage } }
}

function discard(live: LiveResponse): void {
  failAttempt(live)
  live.isOver = true
}
