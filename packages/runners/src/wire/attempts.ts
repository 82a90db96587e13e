import type { RunnerContext, RunnerEvent, RunnerResult } from 'pawl'

/** The part of a request that says when to stop, and where events go. */
export type CallContext = Pick<RunnerContext, 'signal' | 'emit'>

/** What a provider has reported of a response's usage so far. */
export type Spent = Pick<RunnerResult, 'usage' | 'model'> | undefined

/** Follows the events of one model call, from attempt to attempt. */
export interface Attempts {
  emit: RunnerContext['emit']
  /** Whether this attempt has emitted any of the model's output. */
  hasOutput(): boolean
  /** Whether the provider has begun a call of its own, which another attempt would repeat. */
  hasHostedCall(): boolean
  /** Says what an attempt has used that will give no result. */
  spend(spent: Spent): void
  /** Voids what this attempt has emitted, as another begins. */
  restart(): void
}

/** Starts following the events that go to `onward`. */
export function watchAttempts(onward: RunnerContext['emit']): Attempts {
  let hasEmitted = false
  let hasOutput = false
  /** The names of the provider's own calls, by id. */
  let hosted: Map<string, string> | undefined

  function emit(event: RunnerEvent): void {
    const { type } = event
    if (type === 'restart') hasEmitted = hasOutput = false
    else if (type !== 'warning') {
      hasEmitted = true
      hasOutput ||= type !== 'usage'
    }
    if (type === 'tool.hosted') (hosted ??= new Map()).set(event.id, event.name)
    onward(event)
  }

  function spend({ usage, model }: Spent = {}): void {
    // Providers count their own calls only at the end of a response, but bill them all the same.
    if (hosted) usage = countingHosted(usage, hosted.values())
    if (usage) emit({ type: 'usage', usage, model })
  }

  return {
    emit,
    hasOutput: () => hasOutput || !!hosted,
    hasHostedCall: () => !!hosted,
    spend,
    restart: () => (hasEmitted ? emit({ type: 'restart' }) : undefined),
  }
}

/** `usage`, with a count of hosted calls by their `names`. Where the provider has given a count, that stands. */
export function countingHosted(usage: RunnerResult['usage'], names: Iterable<string>): RunnerResult['usage'] {
  const counts = new Map<string, number>()
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1)
  return { ...usage, hostedCalls: { ...Object.fromEntries(counts), ...usage?.hostedCalls } }
}

/** `context`, in which usage that names no model is billed to `model`. */
export function namingModel({ signal, emit }: CallContext, model: string): CallContext {
  return { signal, emit: (event) => emit(event.type === 'usage' ? { ...event, model: event.model || model } : event) }
}

/** Says that the request which is sent differs from the one that was asked for. */
export function warn({ emit }: Pick<RunnerContext, 'emit'>, code: string, message: string): void {
  emit({ type: 'warning', code, message })
}

/** Warns that a setting is not sent as it was given. */
export function warnOfSetting(context: Pick<RunnerContext, 'emit'>, name: string, sent: string): void {
  warn(context, 'setting_changed', `${name} was ${sent}, as the model or its server does not take it as given.`)
}
