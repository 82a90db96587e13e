import { checkOptions, ConfigError, type Runner } from 'pawl'
import * as v from 'valibot'
import { watchAttempts } from '../wire/attempts.ts'

/**
 * A runner that asks each of `runners` in turn until one answers, and otherwise fails as the last one did.
 * It does not move on after an abort or a `ConfigError`, or once output has reached the caller.
 */
export function fallback(...runners: [Runner, ...Runner[]]): Runner {
  checkOptions('fallback()', v.pipe(v.array(v.function()), v.minLength(1, 'must hold at least one runner')), runners)
  const inTurn: Runner = async (context) => {
    const attempts = watchAttempts(context.emit)
    for (let at = 0; ; at++) {
      try {
        return await runners[at]!({ ...context, emit: attempts.emit })
      } catch (error) {
        const isFinal = error instanceof ConfigError || context.signal.aborted || attempts.hasOutput()
        if (isFinal || at + 1 === runners.length) throw error
        attempts.restart()
      }
    }
  }
  return Object.assign(inTurn, { hasHostedTools: runners.some((runner) => runner.hasHostedTools) })
}
