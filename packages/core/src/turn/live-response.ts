import { claimCallId } from '../model/history.ts'
import { assistantTexts, type Item } from '../model/items.ts'
import type { RunnerEvent } from '../model/runner.ts'
import type { EarlyStarts } from './early-start.ts'
import { emit } from './events.ts'
import type { Scope } from './scope.ts'

/** A response while the model is writing it. */
export interface LiveResponse {
  /** The runner's `emit`. */
  report(event: RunnerEvent): void
  /** The response's items, with call ids that are unique in the thread and agree with the events so far. */
  finish(items: readonly Item[]): Item[]
  /** From here on, what the runner reports is ignored. */
  close(): void
}

/** Turns what a runner reports into the turn's events and early starts. */
export function liveResponse(scope: Scope, early: EarlyStarts): LiveResponse {
  const { callIds } = scope.run.log
  const claimed = new Map<string, string>()
  let sawText = false
  let sawReasoning = false
  let open = true

  function idFor(providerId: string): string {
    const id = claimed.get(providerId) ?? claimCallId(callIds, providerId)
    claimed.set(providerId, id)
    return id
  }

  function report(event: RunnerEvent): void {
    if (!open || scope.stopper.reason) return
    if (event.type === 'tool.ready') {
      early.offer({ type: 'tool_call', id: idFor(event.toolCallId), name: event.toolName, arguments: event.arguments })
    } else if (event.type === 'tool.delta') {
      emit(scope, { ...event, toolCallId: idFor(event.toolCallId) })
    } else if (event.delta) {
      if (event.type === 'text.delta') sawText = true
      else sawReasoning = true
      emit(scope, { type: event.type, delta: event.delta })
    }
  }

  function finish(items: readonly Item[]): Item[] {
    // A runner need not stream, but those who listen must still get its text.
    if (!sawReasoning) {
      for (const item of items) if (item.type === 'reasoning') report({ type: 'reasoning.delta', delta: item.text })
    }
    if (!sawText) for (const delta of assistantTexts(items)) report({ type: 'text.delta', delta })
    return items.map((item) => {
      if (item.type !== 'tool_call') return item
      const id = idFor(item.id)
      claimed.delete(item.id)
      return { ...item, id }
    })
  }

  return { report, finish, close: () => void (open = false) }
}
