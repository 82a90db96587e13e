import { recover, RunnerError, type Item, type Runner, type RunnerContext } from 'pawl'
import { watchAttempts } from '../wire/attempts.ts'
import type { Payload } from '../wire/json.ts'

function recordsRecovery({ provider }: Item): boolean {
  return (provider?.data as Payload | undefined)?.leftOut !== undefined
}

/**
 * Gives `recover` what a runner can change about a request that its provider refuses: a setting that is named, or a
 * file or reasoning from earlier in the thread. Each change has a warning. `source` marks the runner's provider data.
 */
export function withRecovery(runner: Runner, source: string | ((context: RunnerContext) => string)): Runner {
  const refusedSettings = new Set<string>()

  return async (given) => {
    const attempts = watchAttempts(given.emit)
    const context = { ...given, emit: attempts.emit }

    /** Most programs never meet a refusal, so they need not load the code for one. */
    async function load(remembered: ReadonlySet<string>) {
      const { repairsFor } = await import('./repairs.ts')
      const own = typeof source === 'string' ? source : source(context)
      return repairsFor({ runner, context, attempts, source: own, remembered, refusedSettings })
    }

    const hasMemory = refusedSettings.size > 0 || context.items.some(recordsRecovery)
    const repairs = hasMemory ? await load(new Set(refusedSettings)) : undefined
    try {
      return await (repairs ? repairs.attempt([]) : runner(context))
    } catch (error) {
      if (!(error instanceof RunnerError)) throw error
      return recover(error, repairs ?? (await load(new Set())))
    }
  }
}
