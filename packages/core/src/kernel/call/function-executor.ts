import type { ToolOutcome } from '../../define/contracts/items.ts'
import { copyData, isPlainData } from '../../define/contracts/state.ts'
import { sleep, untilStopped } from '../../define/contracts/stopper.ts'
import { hasTime, throwUnlessRunning, type Clock } from '../scope/clock.ts'
import type { Scope } from '../scope/scope.ts'
import { withTimeout } from '../../define/tools/timeout.ts'
import { validateOutput } from '../../define/tools/validate.ts'
import { validateArguments } from './check.ts'
import type { Draft } from './draft.ts'
import { isSuspended, suspended, type Executor, type Job, type Suspended } from './executor.ts'
import { toolContext } from './tool-context.ts'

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
      // The lease is checked for each attempt, since a writer that has stalled may have been taken over.
      const ending = await scope.journal.performEffect(scope, () => attempt(scope, job, input))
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

async function attempt(scope: Scope, job: Job, input: unknown): Promise<ToolOutcome | Suspended> {
  const { tool } = job
  throwUnlessRunning(scope)
  if (job.attempts === 0 && !hasTime(scope.clock, tool.timeoutMs)) return postponeToNextRun(scope.clock)
  // Each attempt has a draft of its own, so that one which has failed or timed out cannot set state.
  const draft: Draft = { updates: job.draft.updates }
  const outcome = await withTimeout(tool, scope.stopper, async (stopper) => {
    job.attempts++
    const returned = await untilStopped(
      stopper,
      tool.execute?.(input, toolContext({ ...scope, stopper }, { ...job, draft })),
    )
    const validating = validateOutput(tool, returned)
    // Only a user's schema can hang. Without one, an output that has come is kept even if the turn is stopping.
    return tool['~schemas'].output ? untilStopped(stopper, validating) : validating
  })
  if (outcome.ok) job.draft.updates = draft.updates
  job.draft.cause = draft.cause
  if (draft.spent) job.draft.spent = [...(job.draft.spent ?? []), ...draft.spent]
  return outcome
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
