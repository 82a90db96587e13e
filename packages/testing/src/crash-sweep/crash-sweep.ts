import { checkOptions, ConfigError, readThread, type Thread } from 'pawl'
import * as v from 'valibot'
import { ensure, runChecklist, type Checklist } from '../checklist.ts'
import { doomedThread, type CrashPoint } from './doomed-thread.ts'

/** Options of `crashSweep`. */
export interface CrashSweepOptions<Result> {
  /** Runs before each trial. Reset here whatever the scenario's effects are counted in. */
  setup?: () => unknown
  /** Runs after each trial, and fails it by throwing or by giving `false`. The first trial has no `crash`. */
  check?: (result: Result, trial: { thread: Thread; crash?: CrashPoint }) => unknown
}

/**
 * Runs a scenario unbroken, then once for each moment just before and just after each of its appends. There it is
 * killed, and called again on what is left of its thread, as a retried request would be. Rejects with an error that
 * lists each crash after which the scenario or `check` failed, or the turn was left unfinished.
 */
export async function crashSweep<Result>(
  scenario: (thread: Thread) => Promise<Result>,
  options: CrashSweepOptions<Result> = {},
): Promise<{ crashes: number }> {
  checkOptions('crashSweep()', v.function('must be a function that takes a thread'), scenario)
  const callback = v.optional(v.function())
  checkOptions('crashSweep()', v.strictObject({ setup: callback, check: callback }), options)

  async function check(result: Result, trial: { thread: Thread; crash?: CrashPoint }): Promise<void> {
    ensure((await options.check?.(result, trial)) !== false, 'the check gave false')
  }

  await options.setup?.()
  const unbroken = doomedThread()
  const result = await scenario(unbroken.thread)
  const appends = unbroken.appends()
  if (appends === 0) throw new ConfigError('crashSweep(): the scenario wrote nothing. Pass its thread to run().')
  await check(result, { thread: unbroken.thread })
  const mayEndInterrupted = await isInterrupted(unbroken.thread)

  async function trial(crash: CrashPoint): Promise<void> {
    await options.setup?.()
    const { result, thread } = await killAndRetry(scenario, crash)
    ensure(mayEndInterrupted || !(await isInterrupted(thread)), 'the scenario returned and left its turn interrupted')
    await check(result, { thread, crash })
  }

  const trials: Checklist = {}
  for (let append = 1; append <= appends; append++) {
    for (const when of ['before', 'after'] as const) {
      trials[`killed ${when} append ${append} of ${appends}`] = () => trial({ when, append })
    }
  }
  await runChecklist('crashSweep', trials)
  return { crashes: appends * 2 }
}

async function killAndRetry<Result>(
  scenario: (thread: Thread) => Promise<Result>,
  crash: CrashPoint,
): Promise<{ result: Result; thread: Thread }> {
  const doomed = doomedThread(crash)
  const first = scenario(doomed.thread)
  await Promise.race([Promise.allSettled([first]), doomed.stuck])
  if (!doomed.isKilled()) return { result: await first, thread: doomed.thread }
  const thread = await doomed.remains()
  return { result: await scenario(thread), thread }
}

async function isInterrupted(thread: Thread): Promise<boolean> {
  return (await readThread(thread)).status === 'interrupted'
}
