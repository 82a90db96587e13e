import { recover, RunnerError, type Item, type Runner, type RunnerContext } from 'pawl'
import { watchAttempts } from '../wire/attempts.ts'
import type { Payload } from '../wire/json.ts'

const maxRemembered = 1000

function recordsRecovery({ provider }: Item): boolean {
  return (provider?.data as Payload | undefined)?.leftOut !== undefined
}

/**
 * Gives `recover` what a runner can change about a request that its provider refuses: a setting that is named, or a
 * file or reasoning from earlier in the thread. Each change has a warning. `source` marks the runner's provider data,
 * and `hostedTools` are those that it adds to each request by itself.
 */
export function withRecovery(
  runner: Runner,
  source: string | ((context: RunnerContext) => string),
  hostedTools: readonly unknown[] = [],
): Runner {
  /** Replaced on each change, so that a call keeps the set that it began with. */
  let refused: ReadonlySet<string> = new Set()
  const learn = (key: string): void => void (refused = new Set([...refused, key].slice(-maxRemembered)))

  const recovering: Runner = async (given) => {
    const attempts = watchAttempts(given.emit)
    const context = { ...given, emit: attempts.emit }
    const call = {
      context,
      attempts,
      source: typeof source === 'string' ? source : source(given),
      known: refused,
      learn,
    }
    // Most programs never meet a refusal, so they need not load the code for one.
    const load = async () => (await import('./repairs.ts')).repairsFor(runner, call)
    try {
      const hasMemory = refused.size > 0 || context.items.some(recordsRecovery)
      return await (hasMemory ? (await load()).attempt([]) : runner(context))
    } catch (error) {
      if (!(error instanceof RunnerError) || given.signal.aborted) throw error
      return recover(error, await load())
    }
  }
  return Object.assign(recovering, { hasHostedTools: hostedTools.length > 0 || runner.hasHostedTools })
}
