import { RunnerError } from '../../define/contracts/errors.ts'
import { hostedEvents } from '../../define/contracts/events.ts'
import { assistantText, hostedCallsIn, type HostedCall, type Item } from '../../define/contracts/items.ts'
import type { RunnerEvent, RunnerResult } from '../../define/contracts/runner.ts'
import { stop } from '../../define/contracts/stopper.ts'
import { addUsage } from '../../define/contracts/usage.ts'
import { warn } from '../scope/contexts.ts'
import { note } from '../scope/facts.ts'
import { emit, publish } from '../scope/listeners.ts'
import { claimCallId, parentField, type Scope } from '../scope/scope.ts'
import { parentOf, unfinishedTurn } from '../state/tree.ts'
import { keepMatching, startEarly, type ReadyCalls } from './head-starts.ts'
import type { StepPlan } from './plan.ts'

/** A step's response while the model is writing it. */
export interface LiveResponse {
  scope: Scope
  plan: StepPlan
  /** What listeners have been sent since the last `step.start`. */
  sent: { text: string; hasReasoning: boolean; hasArguments: boolean; hosted?: Set<string> }
  /** What the provider has reported for an attempt that has given no result yet. */
  spent?: Pick<RunnerResult, 'usage' | 'model'> | undefined
  /** The thread's id for each of the provider's. Like `ready`, it is made only for a response that has calls. */
  ids?: Map<string, string> | undefined
  ready?: ReadyCalls | undefined
  /** How many times the runner has been called for this step. */
  attempts: number
  /** Whether the runner itself has failed, as opposed to a hook around it. */
  hasRunnerFailed?: boolean
  /** Whether the provider itself filtered the latest attempt, as opposed to a hook such as a guard. */
  isFilteredByProvider?: boolean
  /** From here on, what the runner reports is ignored. */
  isOver: boolean
}

/** Announces a step, and begins to follow its response. */
export function beginResponse(scope: Scope, plan: StepPlan): LiveResponse {
  return { scope, plan, sent: announceStep(scope), attempts: 0, isOver: false }
}

/** Turns what a runner reports into the turn's events and early starts. */
export function report(live: LiveResponse, event: RunnerEvent): void {
  const { scope, sent } = live
  // A runner reports this as it is stopped.
  if (event.type === 'usage') return void (live.spent = event)
  if (live.isOver || scope.stopper.reason) return
  switch (event.type) {
    case 'text.delta':
    case 'reasoning.delta':
      if (!event.delta) return
      if (event.type === 'text.delta') sent.text += event.delta
      else sent.hasReasoning = true
      return publish(scope, { type: event.type, delta: event.delta, turnId: scope.info.turnId, path: scope.frame.path })
    case 'tool.delta': {
      const { type, toolCallId, toolName, delta } = event
      sent.hasArguments = true
      return emit(scope, { type, toolCallId: threadIdOf(live, toolCallId), toolName, delta })
    }
    case 'tool.ready': {
      const { toolCallId, toolName: name, arguments: text } = event
      const id = threadIdOf(live, toolCallId)
      return startEarly(scope, live.plan, (live.ready ??= new Map()), { type: 'tool_call', id, name, arguments: text })
    }
    case 'tool.hosted':
      return reportHosted(live, event)
    case 'restart':
      failAttempt(live)
      return voidDeltas(live)
    case 'warning':
      return warn(scope, event)
    default: {
      const message = `The runner emitted an event of the unknown type "${Object(event).type}".`
      stop(scope.clock.runStopper, new RunnerError(message, { kind: 'protocol' }))
    }
  }
}

/** Tells listeners to forget the step's deltas so far, by announcing the same step again. */
export function voidDeltas(live: LiveResponse): void {
  const { text, hasReasoning, hasArguments, hosted } = live.sent
  if (live.isOver || !(text || hasReasoning || hasArguments || hosted)) return
  live.sent = announceStep(live.scope)
}

/** Counts what an attempt without a result has used, and aborts and forgets the calls that it has started. */
export function failAttempt(live: LiveResponse): void {
  noteSpent(live)
  if (live.ready) keepMatching(live.plan, live.ready, [])
  live.ready = undefined
}

/** Notes what the provider has reported for an attempt that will be no step. It is billed all the same. */
export function noteSpent(live: LiveResponse, spent: LiveResponse['spent'] = live.spent): void {
  const { scope } = live
  const { state, frame } = scope
  live.spent = undefined
  if (!spent || !unfinishedTurn(state)) return
  // A sub-agent's call may have ended first, as by a timeout.
  const parent = parentOf(state, frame)?.result ? {} : parentField(frame)
  const model = spent.model || live.plan.params.model || 'unknown'
  note(scope, {
    type: 'spend',
    ...parent,
    usageByModel: { [model]: addUsage({ modelCalls: 1, ...spent.usage }) },
  })
}

/** The response's items, with call ids that are unique in the thread and agree with the events so far. */
export function finishResponse(live: LiveResponse, items: readonly Item[]): Item[] {
  // A runner need not stream, but those who listen must still get its text.
  if (!live.sent.hasReasoning) {
    for (const item of items) if (item.type === 'reasoning') report(live, { type: 'reasoning.delta', delta: item.text })
  }
  for (const call of hostedCallsIn(items)) reportHosted(live, call)
  if (!live.sent.text) report(live, { type: 'text.delta', delta: assistantText(items) })
  return items.map((item) => {
    if (item.type !== 'tool_call') return item
    const id = threadIdOf(live, item.id)
    // A second call with the same id must get another.
    live.ids?.delete(item.id)
    return id === item.id ? item : { ...item, id }
  })
}

function reportHosted({ scope, sent }: LiveResponse, call: HostedCall): void {
  const reported = (sent.hosted ??= new Set())
  for (const event of hostedEvents(call)) {
    const key = `${event.type} ${call.id}`
    if (!reported.has(key)) emit(scope, event)
    reported.add(key)
  }
}

function announceStep(scope: Scope): LiveResponse['sent'] {
  const { agent, frame } = scope
  const sent = { text: '', hasReasoning: false, hasArguments: false }
  emit(scope, { type: 'step.start', iteration: frame.steps.length + 1, ...(agent.name && { agent: agent.name }) })
  return sent
}

function threadIdOf(live: LiveResponse, providerId: string): string {
  live.ids ??= new Map()
  let id = live.ids.get(providerId)
  if (!id) live.ids.set(providerId, (id = claimCallId(live.scope, providerId)))
  return id
}
