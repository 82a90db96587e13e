import { checkOptions, ConfigError, type Runner } from 'pawl'
import * as v from 'valibot'

/**
 * A runner that asks each of `runners` in turn until one answers, and otherwise fails as the last one did.
 * It does not move on after an abort or a `ConfigError`, or once output has reached the caller.
 */
export function fallback(...runners: [Runner, ...Runner[]]): Runner {
  checkOptions('fallback()', v.pipe(v.array(v.function()), v.minLength(1, 'must hold at least one runner')), runners)
  return async (context) => {
    let failure: unknown
    for (const runner of runners) {
      let emitted = false
      try {
        return await runner({
          ...context,
          emit(event) {
            emitted = true
            context.emit(event)
          },
        })
      } catch (error) {
        if (emitted || context.signal.aborted || error instanceof ConfigError) throw error
        failure = error
      }
    }
    throw failure
  }
}
