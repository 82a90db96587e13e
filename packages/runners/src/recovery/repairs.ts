import { RunnerError, type Recovery, type Runner, type RunnerContext, type RunnerEvent, type RunnerResult } from 'pawl'
import { warn, type Attempts } from '../wire/attempts.ts'
import { keep } from '../wire/items.ts'
import { leftOutBy, omit } from './omissions.ts'
import { keyOf, settings, type Setting } from './settings.ts'
import { suspectsOf, type Repair } from './suspects.ts'

/** One model call. */
export interface Call {
  context: RunnerContext
  attempts: Attempts
  source: string
  /** The keys of the settings that the runner had learnt to weaken when the call began. */
  known: ReadonlySet<string>
  learn(key: string): void
}

/** The repairs for one model call. Refused settings are remembered by the runner, and the rest in the thread. */
export function repairsFor(runner: Runner, call: Call): Recovery<Repair, RunnerResult> {
  const { context: asked, attempts, source, known } = call
  const inThread = new Set(asked.items.flatMap((item) => leftOutBy(item, source)))

  /** The request with what is remembered and with `repairs`, its warnings, and what its acceptance would teach. */
  function build(repairs: Repair[]) {
    const warnings: RunnerEvent[] = []
    const emit = (event: RunnerEvent): void => void warnings.push(event)
    const leftOut = repairs.flat().filter((change) => typeof change === 'string')
    const keys: string[] = []
    let context = omit({ ...asked, emit }, leftOut, source)

    function weaken({ name, weaken: weakened }: Setting): boolean {
      const weaker = weakened({ ...context, emit() {} })
      if (weaker)
        warn({ emit }, 'setting_changed', `${name} was weakened or left out, because the provider refused it.`)
      context = weaker || context
      return !!weaker
    }

    // Each key is that of the request before one change, so what was learnt is followed from change to change.
    const isKnown = (each: Setting): boolean => inThread.has(each.name) || known.has(keyOf(each, context))
    let hasChanged = true
    while (hasChanged) hasChanged = settings.some((setting) => isKnown(setting) && weaken(setting))
    for (const setting of repairs.flat().filter((change) => typeof change !== 'string')) {
      if (setting.isOfThread) leftOut.push(setting.name)
      else keys.push(keyOf(setting, context))
      weaken(setting)
    }
    return { context, warnings, keys, leftOut }
  }

  async function attempt(repairs: Repair[]): Promise<RunnerResult> {
    const { context, warnings, keys, leftOut } = build(repairs)
    // A repair that is refused too has changed nothing, so its warnings wait for a sign that it was accepted.
    function emit(event: RunnerEvent): void {
      if (event.type !== 'warning') warnings.splice(0).forEach(attempts.emit)
      attempts.emit(event)
    }
    attempts.restart()
    const result = await runner({ ...context, emit })
    warnings.forEach(attempts.emit)
    keys.forEach(call.learn)
    const carrier = result.items.find(({ provider }) => (provider?.source ?? source) === source)
    if (leftOut.length > 0) keep(carrier, source, { leftOut })
    return result
  }

  const mayRepeat = (error: unknown): error is RunnerError => error instanceof RunnerError && !attempts.hasOutput()
  return {
    attempt,
    suspects: (error, kept) => (mayRepeat(error) ? suspectsOf(error, build(kept).context, source) : undefined),
  }
}
