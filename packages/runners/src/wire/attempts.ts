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
  const seen = new Set<RunnerEvent['type']>()
  let hasHostedCall = false

  function emit(event: RunnerEvent): void {
    if (event.type === 'restart') seen.clear()
    else if (event.type !== 'warning') seen.add(event.type)
    hasHostedCall ||= event.type === 'tool.hosted'
    onward(event)
  }

  return {
    emit,
    hasOutput: () => hasHostedCall || [...seen].some((type) => type !== 'usage'),
    hasHostedCall: () => hasHostedCall,
    spend: (spent) => spent?.usage && emit({ type: 'usage', usage: spent.usage, model: spent.model }),
    restart: () => (seen.size > 0 ? emit({ type: 'restart' }) : undefined),
  }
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
