import { RunnerError } from '../../define/contracts/errors.ts'
import { assistantText, type Item } from '../../define/contracts/items.ts'
import type { RunnerEvent } from '../../define/contracts/runner.ts'
import { stop } from '../../define/contracts/stopper.ts'
import { emit, publish } from '../scope/listeners.ts'
import { claimCallId, type Scope } from '../scope/scope.ts'
import { keepMatching, startEarly, type ReadyCalls } from './head-starts.ts'
import type { StepPlan } from './plan.ts'

/** A step's response while the model is writing it. */
export interface LiveResponse {
  scope: Scope
  plan: StepPlan
  /** What listeners have been sent since the last `step.start`. */
  sent: { text: string; hasReasoning: boolean; hasArguments: boolean }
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
    default: {
      const message = 'The runner emitted an event other than text.delta, reasoning.delta, tool.delta or tool.ready.'
      stop(scope.clock.runStopper, new RunnerError(message, { kind: 'protocol' }))
    }
  }
}

/** Tells listeners to forget the step's deltas so far, by announcing the same step again. */
export function voidDeltas(live: LiveResponse): void {
  const { text, hasReasoning, hasArguments } = live.sent
  if (live.isOver || !(text || hasReasoning || hasArguments)) return
  live.sent = announceStep(live.scope)
}

/** Aborts and forgets the calls that a failed response has started. */
export function abandonEarlyStarts(live: LiveResponse): void {
  if (live.ready) keepMatching(live.plan, live.ready, [])
  live.ready = undefined
}

/** The response's items, with call ids that are unique in the thread and agree with the events so far. */
export function finishResponse(live: LiveResponse, items: readonly Item[]): Item[] {
  // A runner need not stream, but those who listen must still get its text.
  if (!live.sent.hasReasoning) {
    for (const item of items) if (item.type === 'reasoning') report(live, { type: 'reasoning.delta', delta: item.text })
  }
  if (!live.sent.text) report(live, { type: 'text.delta', delta: assistantText(items) })
  return items.map((item) => {
    if (item.type !== 'tool_call') return item
    const id = threadIdOf(live, item.id)
    // A second call with the same id must get another.
    live.ids?.delete(item.id)
    return id === item.id ? item : { ...item, id }
  })
}

function announceStep(scope: Scope): LiveResponse['sent'] {
  const { agent, frame, listeners } = scope
  const sent = { text: '', hasReasoning: false, hasArguments: false }
  if (frame.path.length === 0) listeners.unstored = sent
  emit(scope, { type: 'step.start', iteration: frame.steps.length + 1, ...(agent.name && { agent: agent.name }) })
  return sent
}

function threadIdOf(live: LiveResponse, providerId: string): string {
  live.ids ??= new Map()
  let id = live.ids.get(providerId)
  if (!id) live.ids.set(providerId, (id = claimCallId(live.scope, providerId)))
  return id
}
