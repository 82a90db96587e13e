import { RunnerError, type Recovery, type Runner, type RunnerContext, type RunnerEvent, type RunnerResult } from 'pawl'
import { warn, type Attempts } from '../wire/attempts.ts'
import { keep } from '../wire/items.ts'
import { canOmit, fileOmissions, leftOutBy, omit } from './omissions.ts'
import { readRefusal } from './refusal.ts'
import { deferredTools, keyOf, settings, thinkingOff, type Setting } from './settings.ts'

/** Settings to weaken, in order, and things to leave out of the history. */
interface Repair {
  weaken?: Setting[]
  omit?: string[]
}

interface Call {
  runner: Runner
  context: RunnerContext
  attempts: Attempts
  source: string
  /** The keys of the settings that the runner has learnt to weaken: when this call began, and from now on. */
  remembered: ReadonlySet<string>
  refusedSettings: Set<string>
}

const maxRemembered = 1000

/** The repairs for one model call. Refused settings are remembered by the runner, and the rest in the thread. */
export function repairsFor(call: Call): Recovery<Repair, RunnerResult> {
  const { context: asked, attempts, source, remembered, refusedSettings } = call
  const inThread = new Set(asked.items.flatMap((item) => leftOutBy(item, source)))

  /** The request with what is remembered and with `repairs`, whose warnings go to `emit`, and what those would teach. */
  function build(repairs: Repair[], emit: RunnerContext['emit'] = () => {}) {
    const leftOut = repairs.flatMap((repair) => repair.omit ?? [])
    const keys: string[] = []
    let context = omit({ ...asked, emit }, leftOut, source)

    function weaken(setting: Setting): void {
      context = { ...setting.weaken({ ...context, emit() {} }), emit }
      warn(context, 'setting_changed', `${setting.name} was ${setting.sent(context)}, because the provider refused it.`)
    }

    for (const setting of settings) {
      const isKnown = (): boolean =>
        setting.subject ? remembered.has(keyOf(setting, context)) : inThread.has(setting.name)
      while (setting.isUsed(context) && isKnown()) weaken(setting)
    }
    for (const setting of repairs.flatMap((repair) => repair.weaken ?? [])) {
      if (setting.subject) keys.push(keyOf(setting, context))
      else if (setting !== thinkingOff) leftOut.push(setting.name)
      weaken(setting)
    }
    return { context, keys, leftOut }
  }

  async function attempt(repairs: Repair[]): Promise<RunnerResult> {
    // A repair that is refused too has changed nothing, so its warnings wait for a sign that it was accepted.
    const warnings: RunnerEvent[] = []
    const { context, keys, leftOut } = build(repairs, (event) => warnings.push(event))
    const flush = (): void => warnings.splice(0).forEach(attempts.emit)
    attempts.restart()
    const result = await call.runner({
      ...context,
      emit(event) {
        if (event.type !== 'warning') flush()
        attempts.emit(event)
      },
    })
    flush()
    if (refusedSettings.size > maxRemembered) refusedSettings.clear()
    for (const key of keys) refusedSettings.add(key)
    const carrier = result.items.find(({ provider }) => (provider?.source ?? source) === source)
    if (leftOut.length > 0) keep(carrier, source, { leftOut })
    return result
  }

  function suspects(error: unknown, kept: Repair[]): (Repair | undefined)[] | undefined {
    if (!(error instanceof RunnerError) || attempts.hasOutput() || asked.signal.aborted) return undefined
    const { context } = build(kept)
    const refusal = readRefusal(error, context)
    const repairs: Repair[] = []
    const reasoning = canOmit('reasoning', context, source) ? ['reasoning'] : []
    if (refusal.isAboutReasoning && reasoning[0]) repairs.push({ omit: reasoning })
    if (refusal.isAboutReasoning && thinkingOff.isUsed(context))
      repairs.push({ omit: reasoning, weaken: [thinkingOff] })
    for (const setting of refusal.named.filter((each) => each.isUsed(context))) {
      repairs.push({ weaken: [setting] })
      if (setting.isUsed(setting.weaken(context))) repairs.push({ weaken: [setting, setting] })
    }
    if (refusal.mayBeAboutContainer && canOmit('container', context, source)) repairs.push({ omit: ['container'] })
    if (refusal.mayBeAboutFiles) repairs.push(...fileOmissions(context, error).map((files) => ({ omit: files })))
    // Proxies refuse the provider's own deferred tools in all manner of words.
    if (refusal.isVague && deferredTools.isUsed(context)) repairs.push({ weaken: [deferredTools] })
    const isWorthRepeating = repairs.length > 0 ? !refusal.isCertain : refusal.isVague
    return isWorthRepeating ? [undefined, ...repairs] : repairs
  }

  return { suspects, attempt }
}
