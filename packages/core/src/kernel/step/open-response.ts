import { RunnerError } from '../../define/contracts/errors.ts'
import { hostedEvents } from '../../define/contracts/events.ts'
import { assistantText, hostedCallsIn, type HostedCall, type Item } from '../../define/contracts/items.ts'
import type { StepWords } from '../../define/contracts/live.ts'
import type { RunnerEvent, RunnerResult } from '../../define/contracts/runner.ts'
import { stop } from '../../define/contracts/stopper.ts'
import { addUsage } from '../../define/contracts/usage.ts'
import { warn } from '../scope/contexts.ts'
import { note } from '../scope/facts.ts'
import { emit, publish } from '../scope/listeners.ts'
import { claimCallId, type Scope } from '../scope/scope.ts'
import { parentOf, unfinishedTurn } from '../state/tree.ts'
import { keepMatching, startEarly, type ReadyCalls } from './head-starts.ts'
import type { StepPlan } from './plan.ts'

/** A step's response while the model is writing it. */
export interface OpenResponse {
  scope: Scope
  plan: StepPlan
  /** What listeners have been sent since the last `step.start`. */
  sent: StepWords & { hasArguments?: boolean; hosted?: Set<string> }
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
export function beginResponse(scope: Scope, plan: StepPlan): OpenResponse {
  return { scope, plan, sent: announceStep(scope), attempts: 0, isOver: false }
}

/** Turns what a runner reports into the turn's events and early starts. */
export function report(response: OpenResponse, event: RunnerEvent): void {
  const { scope, sent } = response
  // A runner reports this as it is stopped.
  if (event.type === 'usage') return void (response.spent = event)
  if (response.isOver || scope.stopper.reason) return
  switch (event.type) {
    case 'text.delta':
    case 'reasoning.delta':
      if (!event.delta) return
      scope.listeners.live?.willWrite()
      if (event.type === 'text.delta') sent.text += event.delta
      else sent.reasoning += event.delta
      return publish(scope, { type: event.type, delta: event.delta, turnId: scope.info.turnId, path: scope.frame.path })
    case 'tool.delta': {
      const { type, toolCallId, toolName, delta } = event
      sent.hasArguments = true
      return emit(scope, { type, toolCallId: threadIdOf(response, toolCallId), toolName, delta })
    }
    case 'tool.ready': {
      const { toolCallId, toolName: name, arguments: text } = event
      if (!response.plan.toolList.tools.some(({ readOnly }) => readOnly)) return
      const item = { type: 'tool_call' as const, id: threadIdOf(response, toolCallId), name, arguments: text }
      return startEarly(scope, response.plan, (response.ready ??= new Map()), item)
    }
    case 'tool.hosted':
      return reportHosted(response, event)
    case 'restart':
      failAttempt(response)
      return voidDeltas(response)
    case 'warning':
      return warn(scope, event)
    default: {
      const message = `The runner emitted an event of the unknown type "${Object(event).type}".`
      stop(scope.clock.runStopper, new RunnerError(message, { kind: 'protocol' }))
    }
  }
}

/** Tells listeners to forget the step's deltas so far, by announcing the same step again. */
export function voidDeltas(response: OpenResponse): void {
  const { text, reasoning, hasArguments, hosted } = response.sent
  if (response.isOver || !(text || reasoning || hasArguments || hosted)) return
  response.sent = announceStep(response.scope)
}

/** Counts what an attempt without a result has used, and aborts and forgets the calls that it has started. */
export function failAttempt(response: OpenResponse): void {
  noteSpent(response)
  if (response.ready) keepMatching(response.plan, response.ready, [])
  response.ready = undefined
}

/** Notes what the provider has reported for an attempt that will be no step. It is billed all the same. */
export function noteSpent(response: OpenResponse, spent: OpenResponse['spent'] = response.spent): void {
  const { scope } = response
  const { state, frame } = scope
  response.spent = undefined
  if (!spent || !unfinishedTurn(state)) return
  // A sub-agent's call may have ended first, as by a timeout.
  const parent = parentOf(state, frame)?.result ? undefined : frame.parentId
  const model = spent.model || response.plan.params.model || 'unknown'
  note(scope, { type: 'spend', parent, usageByModel: { [model]: addUsage({ modelCalls: 1, ...spent.usage }) } })
}

/** The response's items, with call ids that are unique in the thread and agree with the events so far. */
export function finishResponse(response: OpenResponse, items: readonly Item[]): Item[] {
  // A runner need not stream, but those who listen must still get its text.
  if (!response.sent.reasoning) {
    for (const item of items)
      if (item.type === 'reasoning') report(response, { type: 'reasoning.delta', delta: item.text })
  }
  for (const call of hostedCallsIn(items)) reportHosted(response, call)
  if (!response.sent.text) report(response, { type: 'text.delta', delta: assistantText(items) })
  return items.map((item) => {
    if (item.type !== 'tool_call') return item
    const id = threadIdOf(response, item.id)
    // A second call with the same id must get another.
    response.ids?.delete(item.id)
    return id === item.id ? item : { ...item, id }
  })
}

function reportHosted({ scope, sent }: OpenResponse, call: HostedCall): void {
  const reported = (sent.hosted ??= new Set())
  for (const event of hostedEvents(call)) {
    const key = `${event.type} ${call.id}`
    if (!reported.has(key)) emit(scope, event)
    reported.add(key)
  }
}

function announceStep(scope: Scope): OpenResponse['sent'] {
  const { frame, info, state, listeners } = scope
  const [iteration, agent] = [frame.steps.length + 1, scope.agent.name]
  const sent = {
    turnId: info.turnId,
    path: frame.path,
    iteration,
    agent,
    position: state.length,
    reasoning: '',
    text: '',
  }
  listeners.live?.beginStep(sent)
  emit(scope, { type: 'step.start', iteration, ...(agent && { agent }) })
  return sent
}

function threadIdOf(response: OpenResponse, providerId: string): string {
  response.ids ??= new Map()
  let id = response.ids.get(providerId)
  if (!id) response.ids.set(providerId, (id = claimCallId(response.scope, providerId)))
  return id
}
