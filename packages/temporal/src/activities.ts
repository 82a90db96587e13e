import { Context as ActivityContext } from '@temporalio/activity'
import { checkOptions, ConfigError, type Agent, type RunOptions, type Thread } from 'pawl'
import type { Store } from 'pawl/storage'
import * as v from 'valibot'
import { answerOffer } from './activities/answer-offer.ts'
import { inputOf } from './activities/held-input.ts'
import { readPending } from './activities/read-pending.ts'
import { runTurn } from './activities/run-turn.ts'
import type { WorkerSettings } from './activities/worker-settings.ts'
import type { Delivery, ScopedThreadId, TurnActivities } from './protocol.ts'
import { durationMs, policyEntries } from './schemas.ts'

type PerThread<T> = (threadId: string) => T | PromiseLike<T>

/** Where a worker finds its threads. All workers must share it. */
type ThreadSource =
  | {
      /** The store, which also opens the `scope` that an input is sent with. */
      store: Pick<Store, 'thread' | 'scope'>
      thread?: undefined
    }
  | { store?: undefined; thread: PerThread<Thread> }

/** How a worker makes contexts: one for each thread, which serves any caller, or one for each caller. */
type ContextSource<Context> =
  | { context: PerThread<Context>; contextFor?: undefined }
  | {
      context?: undefined
      contextFor: (caller: string | undefined, about: { threadId: string }) => Context | PromiseLike<Context>
    }

/** The options of `turnActivities`. An input that is sent with its own `whileBusy` or `whilePaused` uses that. */
export type TurnActivitiesOptions<Output = unknown, Context = unknown> = ThreadSource & {
  /** How many attempts a turn gets when its model or store keeps failing. Defaults to 10. */
  maxAttempts?: number | undefined
  /** What a message does while a turn runs: wait in the workflow's queue (the default), `steer` it, or be refused. */
  whileBusy?: RunOptions['whileBusy']
} & (undefined extends Context ? Partial<ContextSource<Context>> : ContextSource<Context>) &
  Pick<RunOptions<Output>, 'leaseMs' | 'whilePaused' | 'onEvent'>

const optionsSchema = v.pipe(
  v.strictObject({
    store: v.optional(v.object({ thread: v.function(), scope: v.function() })),
    thread: v.optional(v.function()),
    context: v.optional(v.function()),
    contextFor: v.optional(v.function()),
    maxAttempts: v.optional(v.pipe(v.number(), v.integer(), v.minValue(1))),
    leaseMs: v.optional(durationMs),
    ...policyEntries,
    onEvent: v.optional(v.function()),
  }),
  v.check(({ store, thread }) => !store !== !thread, 'needs either "store" or "thread"'),
  v.check(({ context, contextFor }) => !(context && contextFor), 'takes "context" or "contextFor", not both'),
)

/** The activities of a Temporal worker that runs `agent`. Give each agent a task queue of its own. */
export function turnActivities<Output, Context>(
  agent: Agent<Output, Context>,
  options: TurnActivitiesOptions<NoInfer<Output>, NoInfer<Context>>,
): TurnActivities
export function turnActivities(agent: Agent, options: TurnActivitiesOptions): TurnActivities {
  checkOptions('turnActivities()', v.object({ agent: v.object({ state: v.object({ get: v.function() }) }) }), { agent })
  checkOptions('turnActivities()', optionsSchema, options)
  const { maxAttempts = 10, leaseMs, onEvent } = options
  const settings: WorkerSettings = { agent, openThread, contextsOf, maxAttempts, leaseMs, onEvent }

  async function openThread({ threadId, scope }: ScopedThreadId): Promise<Thread> {
    const { store, thread } = options
    if (store) return (scope === undefined ? store : store.scope(scope)).thread(threadId)
    if (scope === undefined) return thread(threadId)
    throw new ConfigError('A "scope" was sent, so give turnActivities() the "store" in place of "thread".')
  }

  async function contextsOf(threadId: string): ReturnType<WorkerSettings['contextsOf']> {
    const { contextFor } = options
    if (contextFor) return (caller) => contextFor(caller, { threadId })
    // It is made before the run, so that a throw has Temporal try the input again.
    const context = await options.context?.(threadId)
    return () => context
  }

  /** A job with its whole input, and with the worker's policies where it has none of its own. */
  async function complete<Job extends Delivery>(job: Job): Promise<Job> {
    return {
      ...job,
      input: await inputOf(job, ActivityContext.current()),
      whileBusy: job.whileBusy ?? options.whileBusy,
      whilePaused: job.whilePaused ?? options.whilePaused,
    }
  }

  return {
    async runPawlTurn(job) {
      const activity = ActivityContext.current()
      const pulse = setInterval(() => activity.heartbeat(), (activity.info.heartbeatTimeoutMs ?? 30_000) / 4)
      try {
        return await runTurn(settings, await complete(job), activity)
      } finally {
        clearInterval(pulse)
      }
    },
    offerPawlInput: async (offer) => answerOffer(settings, await complete(offer)),
    readPawlPending: (thread) => readPending(settings, thread),
  }
}
