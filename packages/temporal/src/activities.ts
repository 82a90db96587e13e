import { Context as ActivityContext } from '@temporalio/activity'
import { checkOptions, type Agent, type RunOptions, type Thread } from 'pawl'
import * as v from 'valibot'
import { answerOffer } from './activities/answer-offer.ts'
import { inputOf } from './activities/held-input.ts'
import { runTurn, type WorkerSettings } from './activities/run-turn.ts'
import type { Delivery, TurnActivities } from './protocol.ts'
import { durationMs, policyEntries } from './schemas.ts'

type PerThread<T> = (threadId: string) => T | PromiseLike<T>

/** The options of `turnActivities`. An input that is sent with its own `whileBusy` or `whilePaused` uses that. */
export type TurnActivitiesOptions<Output = unknown, Context = unknown> = {
  /** Opens a thread in a store that all workers share. */
  thread: PerThread<Thread>
  /** How many attempts a turn gets when its model or store keeps failing. Defaults to 10. */
  maxAttempts?: number | undefined
  /** What a message does while a turn runs: wait in the workflow's queue (the default), `steer` it, or be refused. */
  whileBusy?: RunOptions['whileBusy']
} & (undefined extends Context ? { context?: PerThread<Context> } : { context: PerThread<Context> }) &
  Pick<RunOptions<Output>, 'leaseMs' | 'whilePaused' | 'onEvent'>

const optionsSchema = v.strictObject({
  thread: v.function(),
  context: v.optional(v.function()),
  maxAttempts: v.optional(v.pipe(v.number(), v.integer(), v.minValue(1))),
  leaseMs: v.optional(durationMs),
  ...policyEntries,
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
  const { thread: openThread, context: makeContext, maxAttempts = 10, leaseMs, onEvent } = options
  const settings: WorkerSettings = { agent, openThread, makeContext, maxAttempts, leaseMs, onEvent }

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
    offerPawlInput: async (offer) => answerOffer(await complete(offer), async () => openThread(offer.threadId)),
  }
}
