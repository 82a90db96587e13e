import { ApplicationFailure, Context as ActivityContext } from '@temporalio/activity'
import {
  checkOptions,
  PawlError,
  readThread,
  run,
  RunnerError,
  StorageError,
  ThreadBusyError,
  type Agent,
  type RunOptions,
  type Thread,
} from 'pawl'
import * as v from 'valibot'
import { fitsPayload, maxPayloadBytes } from './payload.ts'
import type { ActivityInput, ActivityResult, FailureDetails, TurnActivities } from './protocol.ts'
import { durationMs } from './schemas.ts'

type PerThread<T> = (threadId: string) => T | PromiseLike<T>

/** The options of `turnActivities`. `leaseMs`, `whilePaused` and `onEvent` go to `run`. */
export type TurnActivitiesOptions<Output = unknown, Context = unknown> = {
  /** Opens a thread in a store that all workers share. */
  thread: PerThread<Thread>
  /** How many attempts a turn gets when its model or store keeps failing. Defaults to 10. */
  maxAttempts?: number | undefined
} & (undefined extends Context ? { context?: PerThread<Context> } : { context: PerThread<Context> }) &
  Pick<RunOptions<Output>, 'leaseMs' | 'whilePaused' | 'onEvent'>

const maxMessageLength = 10_000

const optionsSchema = v.strictObject({
  thread: v.function(),
  context: v.optional(v.function()),
  maxAttempts: v.optional(v.pipe(v.number(), v.integer(), v.minValue(1))),
  leaseMs: v.optional(durationMs),
  whilePaused: v.optional(v.picklist(['cancel', 'refuse'])),
  onEvent: v.optional(v.function()),
})

/** The activities of a Temporal worker that runs `agent`. Give each agent a task queue of its own. */
export function turnActivities<Output, Context>(
  agent: Agent<Output, Context>,
  options: TurnActivitiesOptions<NoInfer<Output>, NoInfer<Context>>,
): TurnActivities
export function turnActivities(agent: Agent, options: TurnActivitiesOptions): TurnActivities {
  checkOptions('turnActivities()', v.object({ agent: v.object({ state: v.object({ get: v.function() }) }) }), { agent })
  checkOptions('turnActivities()', optionsSchema, options)
  const { thread: openThread, context: makeContext, maxAttempts = 10, ...passedOn } = options

  async function runTurn(job: ActivityInput, { cancellationSignal, info }: ActivityContext): Promise<ActivityResult> {
    const deadline = Date.now() + job.timeLimitMs
    let thread: Thread | undefined
    try {
      thread = await openThread(job.threadId)
      const context = await makeContext?.(job.threadId)
      // Without a turnId, a second attempt would add the message again.
      const turnId = job.turnId ?? (beginsTurn(job.input) ? job.id : undefined)
      const settings = { ...passedOn, thread, context, turnId, deadline, signal: cancellationSignal }
      const { thread: _thread, items, toolResults, ...report } = await run(agent, job.input, settings)
      const result = { report, pending: (await readThread(thread)).pending }
      if (fitsPayload(result)) return result
      // The workflow needs only the turn's id to carry it on, and a failure here would leave it stalled.
      if (report.status === 'paused' && report.reason === 'deadline') {
        return { report: { ...report, text: '', pending: [] }, pending: [] }
      }
      const message = `The turn ran, but its result is over ${maxPayloadBytes} bytes. Get it with readThread().`
      throw Object.assign(new PawlError(message), { code: 'too_large' })
    } catch (error) {
      if (cancellationSignal.aborted) throw cancellationSignal.reason
      // Waiting for another writer is no failure, and must not use up attempts.
      if (error instanceof ThreadBusyError) return { busyMs: error.retryAfterMs }
      if (!(error instanceof PawlError)) throw error
      // Only an error with a `result` has left the input in the thread. Giving up before that would lose it.
      const isFinal = !isPassing(error) || (!!error.result && info.attempt >= maxAttempts)
      throw await toFailure(error, isFinal, thread)
    }
  }

  return {
    async runPawlTurn(job) {
      const activity = ActivityContext.current()
      const pulse = setInterval(() => activity.heartbeat(), (activity.info.heartbeatTimeoutMs ?? 30_000) / 4)
      return runTurn(job, activity).finally(() => clearInterval(pulse))
    },
  }
}

function beginsTurn(input: ActivityInput['input']): boolean {
  return [input].flat().some((each) => !['approve', 'deny', 'answer', 'resume'].includes(Object(each).type))
}

function isPassing(error: PawlError): boolean {
  // An entry that is damaged or too large stays so.
  return error instanceof StorageError ? error.position === undefined : error instanceof RunnerError && error.retryable
}

async function toFailure(error: PawlError, isFinal: boolean, thread?: Thread): Promise<ApplicationFailure> {
  const { name: type, code } = error
  const message = error.message.slice(0, maxMessageLength)
  const nextRetryDelay = (error instanceof RunnerError && Math.ceil(error.retryAfterMs ?? 0)) || undefined
  if (!isFinal) return ApplicationFailure.create({ message, type, nextRetryDelay })
  // If the requests cannot be read or sent, the workflow keeps what it last knew.
  const view = thread && (await readThread(thread).catch(() => undefined))
  const pending = view && fitsPayload(view.pending) ? view.pending : undefined
  return ApplicationFailure.nonRetryable(message, type, { code, pending } satisfies FailureDetails)
}
