import type { AgentPlugin } from '../../define/agent/plugin.ts'
import { compose, type Middleware } from '../../define/contracts/compose.ts'
import { lossWarner, toOutput } from '../../define/contracts/content.ts'
import { messageOf, PluginError } from '../../define/contracts/errors.ts'
import {
  failure,
  resultItem,
  toolErrorCodes,
  unknownEffect,
  withCause,
  type Failure,
  type ToolOutcome,
  type ToolResultItem,
} from '../../define/contracts/items.ts'
import { toJson, type OnLoss } from '../../define/contracts/json.ts'
import { copyData, isPlainData } from '../../define/contracts/state.ts'
import {
  createStopper,
  sleep,
  stop,
  throwIfStopped,
  untilStopped,
  withChildStopper,
} from '../../define/contracts/stopper.ts'
import { validateOutput } from '../../define/tools/validate.ts'
import { CancelError, hasTime, PauseError, throwUnlessRunning, type Clock } from '../scope/clock.ts'
import { warn } from '../scope/contexts.ts'
import type { Scope } from '../scope/scope.ts'
import type { Settlement } from './commit.ts'
import { isSuspended, suspended, type Executor, type Job, type Suspended } from './executor.ts'
import { validateArguments } from './prepare.ts'
import { callInfo, toolContext, trialDraft } from './tool-context.ts'

type Executed = ToolOutcome | Suspended

const mayHaveTakenEffect = 'The call may still have taken effect.'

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

/** Begins a tool, or the hooks around it. Unless the tool is `readOnly`, all that has been noted is stored first. */
function begin<T>({ log, stopper }: Scope, { tool }: Job, work: () => Promise<T>): Promise<T> {
  return tool.readOnly ? log.goAhead(stopper, work) : log.effect(stopper, work)
}

/** Waits for a job's work until its scope stops. After a cancel, an effect that has started has a while longer to succeed. */
function untilOver<T>({ stopper }: Scope, job: Job, work: T | PromiseLike<T>): Promise<T> {
  const promise = Promise.resolve(work)
  return untilStopped(stopper, promise).catch((error: unknown) => {
    if (!(error instanceof CancelError) || job.attempts === 0 || job.tool.readOnly) throw error
    const grace = createStopper()
    const timer = setTimeout(() => stop(grace, error), error.graceEndsAt - Date.now())
    return untilStopped(grace, promise)
      .catch(() => Promise.reject(error))
      .finally(() => clearTimeout(timer))
  })
}

async function wrap(scope: Scope, job: Job, executor: Executor): Promise<Executed> {
  const ctx = toolContext(scope, job)
  const startedAt = Date.now()
  const toResult = (outcome: ToolOutcome): ToolResultItem =>
    withCause(resultItem(job.call.item, outcome, Date.now() - startedAt), job.draft.cause)
  let work: Promise<Executed> | undefined
  let suspension: Suspended | undefined
  let wasStopped = false
  let mayHaveEffect = false
  const warnOfLoss = lossWarner(job.tool.name, ctx.warn)

  /** The innermost `next()`. Calling it again repeats only a function that has failed. */
  async function executeUnlessDone(): Promise<ToolResultItem> {
    const again = (last: Executed): Executed | Promise<Executed> =>
      isSuspended(last) || last.ok || executor.isResumable ? last : executor.execute(scope, job)
    work = work ? work.then(again) : executor.execute(scope, job)
    work.catch(() => (wasStopped = true))
    const ending = await work
    if (isSuspended(ending)) throw pauseError(job, (suspension = ending))
    mayHaveEffect ||= job.attempts > 0 && (ending.ok || ending.effect === 'unknown')
    return toResult(ending)
  }

  const layerOf =
    (plugin: AgentPlugin<any>): Middleware<void, ToolResultItem> =>
    async (_request, next) => {
      let outcome: ToolOutcome
      try {
        outcome = toOutcome(await plugin.wrapTool?.(callInfo(job.call, job.tool, job.input), next, ctx), warnOfLoss)
      } catch (cause) {
        job.draft.cause = cause
        const { message } = new PluginError(plugin.name, 'wrapTool', cause)
        outcome =
          job.attempts > 0 ? unknownEffect('failed', `${message} ${mayHaveTakenEffect}`) : failure('failed', message)
      }
      // A pause or a stop stands whatever the hook makes of it, and a hook that fails on being stopped says nothing of the call.
      if (suspension) throw pauseError(job, suspension)
      if (wasStopped || !outcome.ok) throwIfStopped(scope.stopper)
      // A hook's own failure must not hide that the tool has run.
      return toResult(mayHaveEffect && !outcome.ok ? { ...outcome, effect: 'unknown' } : outcome)
    }

  const layers = scope.plugins.filter((plugin) => plugin.wrapTool).map(layerOf)
  try {
    const hooks = compose(layers, executeUnlessDone)
    return await begin(scope, job, () => untilOver(scope, job, hooks()))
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

function toOutcome(returned: unknown, onLoss: OnLoss): ToolOutcome {
  const { ok, output, error, code, effect } = Object(returned)
  if (ok === true) return { ok, output: toJson(output, onLoss) }
  if (ok !== false || typeof error !== 'string') {
    throw new Error('It must return the result of next(), { ok: true, output } or { ok: false, error }.')
  }
  // Only Pawl can say that a result is still to come.
  return (effect === 'unknown' ? unknownEffect : failure)(
    toolErrorCodes.includes(code) && code !== 'pending' ? code : 'failed',
    error,
  )
}

const firstBackoffMs = 100
const maxBackoffMs = 5000

/** Runs an ordinary tool's `execute`, with its timeout and retries. */
export const functionExecutor: Executor = {
  isResumable: false,
  async execute(scope, job) {
    const { retries = 0, timeoutMs = 0 } = job.tool
    const mayRepeat = retries > 0 || scope.plugins.some((plugin) => plugin.wrapTool)
    for (let retry = 0; ; retry++) {
      const input = mayRepeat ? await untilStopped(scope.stopper, inputForAttempt(job)) : job.input
      // A Stop may have been stored during the last attempt, however short that was.
      if (job.attempts > 0) await untilStopped(scope.stopper, scope.log.catchUp())
      // The lease is checked for each attempt, since a writer that has stalled may have been taken over.
      const ending = await begin(scope, job, () => attempt(scope, job, input))
      if (isSuspended(ending) || retry >= retries || (ending.code !== 'failed' && ending.code !== 'timeout'))
        return ending
      const backoffMs = Math.min(firstBackoffMs * 2 ** retry, maxBackoffMs)
      if (!hasTime(scope.clock, backoffMs + timeoutMs)) return ending
      await sleep(backoffMs, scope.stopper)
    }
  },
}

/** Suspends a call whose `timeoutMs` does not fit before the deadline, and with it every call that has yet to start. */
export function postponeToNextRun(clock: Clock): Suspended {
  clock.isOutOfTime = true
  return suspended
}

async function attempt(scope: Scope, job: Job, input: unknown): Promise<Executed> {
  const { tool } = job
  throwUnlessRunning(scope)
  if (job.attempts === 0 && !hasTime(scope.clock, tool.timeoutMs)) return postponeToNextRun(scope.clock)
  job.draft.cause = undefined
  // Each attempt has a draft of its own, so that one which has failed or timed out cannot set state.
  const { draft, keep } = trialDraft(job.draft)
  const outcome = await withTimeout(scope, job, async (timed) => {
    job.attempts++
    const returned = await untilOver(timed, job, tool.execute?.(input, toolContext(timed, { ...job, draft })))
    return outcomeOfReturn(timed, job, returned)
  })
  if (outcome.ok) keep()
  if (wasUnavailable(job)) job.attempts--
  return outcome
}

/** Whether the last attempt threw the error by which a tool promises that it did nothing. Another tool's promises less. */
export function wasUnavailable({ draft, tool }: Job): boolean {
  const { code, toolName } = Object(draft.cause)
  return code === 'tool_unavailable' && toolName === tool.name
}

/**
 * An input that no earlier attempt has touched. A copy is best, since a schema with a random default would give another
 * value each time. But only the schema can make a second instance of a class.
 */
async function inputForAttempt({ tool, call, input, attempts }: Job): Promise<unknown> {
  if (attempts === 0 || isPlainData(input)) return copyData(input)
  const again = await validateArguments(tool, call)
  return again.ok ? again.output : copyData(input)
}

/**
 * Does `work` within the tool's `timeoutMs`, in a scope that stops when that has passed. Whatever it throws becomes a
 * failed outcome, unless the scope above has stopped, which is thrown on.
 */
export function withTimeout<T>(above: Scope, job: Job, work: (scope: Scope) => Promise<T>): Promise<T | Failure> {
  const { name, timeoutMs } = job.tool
  return withChildStopper(above.stopper, async (stopper) => {
    const timeOut = (): void => {
      const message = `"${name}" timed out after ${timeoutMs} ms. ${mayHaveTakenEffect}`
      stop(stopper, new DOMException(message, 'TimeoutError'))
    }
    const timer = timeoutMs && setTimeout(timeOut, timeoutMs)
    try {
      return await work({ ...above, stopper })
    } catch (error) {
      throwIfStopped(above.stopper)
      if (stopper.reason) return unknownEffect('timeout', stopper.reason.message)
      job.draft.cause = error
      return failure('failed', messageOf(error))
    } finally {
      clearTimeout(timer)
    }
  })
}

/** The outcome of a call whose tool has returned: its output, validated and made JSON. */
export function outcomeOfReturn(scope: Scope, job: Job, returned: unknown): Promise<ToolOutcome> {
  const { tool } = job
  const warnOfLoss = lossWarner(tool.name, (warning) => warn(scope, warning))
  const validating = validateOutput(tool, returned, (value) => toOutput(value, warnOfLoss))
  // Only a user's schema can hang. Without one, an output that has come is kept even if the turn is stopping.
  return tool['~schemas'].output ? untilOver(scope, job, validating) : validating
}
