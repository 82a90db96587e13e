import type { Context as ActivityContext } from '@temporalio/activity'
import { PawlError, readThread, run, ThreadBusyError, type Thread } from 'pawl'
import { kindOf, newTurnIdOf } from '../inputs.ts'
import { fitsPayload, maxPayloadBytes } from '../payload.ts'
import type { ActivityInput, ActivityResult, Standing, TurnReport } from '../protocol.ts'
import { answerOffer, isRefusedWhileBusy } from './answer-offer.ts'
import { finalFailure, isPassing, passingFailure } from './failures.ts'
import { readStanding } from './standing.ts'
import { threadForAttempt } from './thread-for-attempt.ts'
import type { WorkerSettings } from './worker-settings.ts'

/** Gives one input to `run`, and says what came of it in a form that the workflow can act on. */
export async function runTurn(
  settings: WorkerSettings,
  job: ActivityInput,
  { cancellationSignal: signal, info }: ActivityContext,
): Promise<ActivityResult> {
  const { agent, openThread, contextsOf, maxAttempts, ...runOptions } = settings
  const deadline = Date.now() + job.timeLimitMs
  const isRetry = info.attempt > 1
  const isLast = info.attempt >= maxAttempts
  let thread: Thread | undefined
  try {
    thread = await openThread(job)
    // Since the timer was set, another process may have aborted the turn, and `resume()` would undo that.
    const onlyIfDue = !!job.isWake && !isRetry
    if (onlyIfDue) {
      const standing = await readStanding(thread)
      if ((standing.dueAt ?? Infinity) > Date.now()) return fitted({ idle: standing })
    }
    const contextFor = await contextsOf(job.threadId)
    const turnId = await turnIdFor(job, thread, isRetry)
    const options = {
      ...runOptions,
      // The workflow does the waiting, so that it takes up no worker.
      whileBusy: 'refuse' as const,
      whilePaused: job.whilePaused,
      turnId,
      thread: threadForAttempt(thread, { onlyIfDue, isLast }),
      caller: job.caller,
      contextFor,
      deadline,
      signal,
    }
    const { thread: _thread, items, toolResults, ...report } = await run(agent, job.input, options)
    return toResult(report, await readStanding(thread))
  } catch (error) {
    if (signal.aborted) throw signal.reason
    if (thread && error instanceof ThreadBusyError) return whenBusy(settings, job, thread, error)
    if (!(error instanceof PawlError)) throw error
    // Only an error with a `result` has left the input in the thread. Giving up before that would lose it.
    const isFinal = !isPassing(error) || (!!error.result && isLast)
    throw isFinal ? await finalFailure(error, thread) : passingFailure(error)
  }
}

/** The turn that an input begins or carries on, where the input alone would not tell `run`. */
async function turnIdFor(job: ActivityInput, thread: Thread, isRetry: boolean): Promise<string | undefined> {
  const turnId = job.turnId ?? newTurnIdOf(job)
  if (turnId !== undefined || !isRetry || kindOf(job) !== 'resume') return turnId
  // A worker that shuts down aborts its turn. A plain `resume()` would then drop that turn for the inbox's next message.
  const { error, turns } = await readThread(thread, { last: 1 })
  return error?.code === 'aborted' ? turns[0]?.turnId : undefined
}

/** Waiting for another writer is no failure, and must not use up attempts. */
async function whenBusy(
  settings: WorkerSettings,
  job: ActivityInput,
  thread: Thread,
  error: ThreadBusyError,
): Promise<ActivityResult> {
  if (job.whileBusy === 'refuse' && isRefusedWhileBusy(job, await readThread(thread))) throw await finalFailure(error)
  if (job.whileBusy === 'steer' && kindOf(job) === 'message') await answerOffer(settings, job)
  return { busyMs: error.retryAfterMs }
}

function toResult(report: TurnReport, standing: Standing): ActivityResult {
  const result = { report, ...standing }
  if (report.status !== 'paused' || report.reason !== 'deadline' || fitsPayload(result)) return fitted(result)
  // The workflow needs only the turn's id to carry it on, and a failure here would leave it stalled.
  return { report: { ...report, text: '', pending: [] }, pending: [] }
}

function fitted(result: ActivityResult): ActivityResult {
  if (fitsPayload(result)) return result
  const message = `The turn ran, but its result is over ${maxPayloadBytes} bytes. Get it with readThread().`
  throw Object.assign(new PawlError(message), { code: 'too_large' })
}
