import type { AgentPlugin } from '../../define/agent/plugin.ts'
import { compose, type Middleware } from '../../define/contracts/compose.ts'
import { messageOf, PluginError } from '../../define/contracts/errors.ts'
import {
  failure,
  mayHaveTakenEffect,
  resultItem,
  toolErrorCodes,
  withCause,
  type ToolOutcome,
  type ToolResultItem,
} from '../../define/contracts/items.ts'
import { toJson } from '../../define/contracts/json.ts'
import { stop, throwIfStopped, withChildStopper } from '../../define/contracts/stopper.ts'
import { PauseError } from '../scope/clock.ts'
import type { Scope } from '../scope/scope.ts'
import type { Settlement } from './commit.ts'
import { isSuspended, type Executor, type Job, type Suspended } from './executor.ts'
import { callInfo, toolContext } from './tool-context.ts'

type Executed = ToolOutcome | Suspended

/** Has an executor do a job, inside the `wrapTool` hooks if there are any. */
export async function executeInHooks(scope: Scope, job: Job, executor: Executor): Promise<Settlement | Suspended> {
  const startedAt = Date.now()
  const ending = await (scope.plugins.some((plugin) => plugin.wrapTool)
    ? withChildStopper(scope.stopper, (stopper) => wrap({ ...scope, stopper }, job, executor))
    : executor.execute(scope, job))
  if (isSuspended(ending)) return ending
  const isReusable = ending.ok && !!job.tool.cache
  return { outcome: ending, draft: job.draft, durationMs: Date.now() - startedAt, isReusable }
}

async function wrap(scope: Scope, job: Job, executor: Executor): Promise<Executed> {
  const ctx = toolContext(scope, job)
  const startedAt = Date.now()
  const toResult = (outcome: ToolOutcome): ToolResultItem =>
    withCause(resultItem(job.call.item, outcome, Date.now() - startedAt), job.draft.cause)
  let work: Promise<Executed> | undefined
  let suspension: Suspended | undefined

  /** The innermost `next()`. Calling it again repeats only a function that has failed. */
  async function executeUnlessDone(): Promise<ToolResultItem> {
    const again = (last: Executed): Executed | Promise<Executed> =>
      isSuspended(last) || last.ok || executor.isResumable ? last : executor.execute(scope, job)
    work = work ? work.then(again) : executor.execute(scope, job)
    const ending = await work
    if (!isSuspended(ending)) return toResult(ending)
    suspension = ending
    throw pauseError(job, suspension)
  }

  const layerOf =
    (plugin: AgentPlugin<any>): Middleware<void, ToolResultItem> =>
    async (_request, next) => {
      let outcome: ToolOutcome
      try {
        outcome = toOutcome(await plugin.wrapTool?.(callInfo(job.call, job.tool, job.input), next, ctx))
      } catch (cause) {
        const warning = job.attempts > 0 ? ` ${mayHaveTakenEffect}` : ''
        outcome = failure('failed', messageOf(new PluginError(plugin.name, 'wrapTool', cause)) + warning)
      }
      // A pause stands whatever the hook makes of it, and a hook that fails on being stopped says nothing of the call.
      if (suspension) throw pauseError(job, suspension)
      if (!outcome.ok) throwIfStopped(scope.stopper)
      return toResult(outcome)
    }

  const layers = scope.plugins.filter((plugin) => plugin.wrapTool).map(layerOf)
  try {
    return toOutcome(await scope.journal.callOut(scope, compose(layers, executeUnlessDone)))
  } catch (error) {
    throwIfStopped(scope.stopper)
    if (suspension) return suspension
    throw error
  } finally {
    // Nothing may run, or write to the log, for a call that has its result.
    stop(scope.stopper, new Error('The call is over.'))
    await Promise.allSettled([work])
  }
}

/** What hooks see of a suspension. Its `cause` is the retryable error that the call waits out, if there is one. */
function pauseError({ call }: Job, { error }: Suspended): PauseError {
  return new PauseError(`"${call.item.name}" has paused, and carries on in a later run.`, error && { cause: error })
}

function toOutcome(returned: unknown): ToolOutcome {
  const { ok, output, error, code } = Object(returned)
  if (ok === true) return { ok, output: toJson(output) }
  if (ok !== false || typeof error !== 'string') {
    throw new Error('It must return the result of next(), { ok: true, output } or { ok: false, error }.')
  }
  // Only Pawl can say that a result is still to come.
  return failure(toolErrorCodes.includes(code) && code !== 'pending' ? code : 'failed', error)
}
