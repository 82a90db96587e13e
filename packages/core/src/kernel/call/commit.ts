import type { StorageError } from '../../define/contracts/errors.ts'
import { isAmended } from '../../define/contracts/input.ts'
import {
  failure,
  resultItem,
  sourcesIn,
  withCause,
  type Source,
  type ToolOutcome,
} from '../../define/contracts/items.ts'
import { toReadableJson } from '../../define/contracts/json.ts'
import { misspeltKey, shortenPatch, type StoredPatch } from '../../define/contracts/state.ts'
import { catchTooLarge } from '../log/store.ts'
import { timeAfter } from '../scope/clock.ts'
import { warn } from '../scope/contexts.ts'
import { commit, note } from '../scope/facts.ts'
import type { Scope } from '../scope/scope.ts'
import { wakeUp } from '../scope/wake-ups.ts'
import { cancellationOf, withEffects } from '../state/closing.ts'
import type { Fact } from '../state/entries.ts'
import { openCallsBeneath, stepOf } from '../state/tree.ts'
import type { Call } from '../state/types.ts'
import { suspended, type Job, type Suspended } from './executor.ts'
import type { CallAction } from './prepare.ts'
import { applyUpdates, newDraft, type Draft } from './tool-context.ts'

/** How a call ended, with what is committed beside its result. */
export interface Settlement {
  outcome: ToolOutcome
  draft?: Draft | undefined
  durationMs?: number
  /** Whether equal calls may reuse the output. */
  isReusable?: boolean
}

/** Notes that a tool is about to run, and whether it may run again if a crash hides the outcome. */
export function noteStart(scope: Scope, { call, tool: { idempotent, readOnly } }: Job): void {
  const marks = { idempotent: idempotent || readOnly || undefined, readOnly: readOnly || undefined }
  note(scope, { type: 'start', callId: call.item.id, ...marks })
}

/** Notes a request to a person, which suspends the call. */
export async function commitRequest(
  scope: Scope,
  call: Call,
  { kind, input, tool }: CallAction & { type: 'ask' },
  draft: Draft,
): Promise<Suspended | undefined> {
  noteWritten(scope, call, draft)
  const patch = finalPatch(scope, call, draft)
  const expiresAt = tool.approvalTtlMs && timeAfter(tool.approvalTtlMs)
  const client = (kind === 'answer' && tool.client) || undefined
  const tooLarge = catchTooLarge(() => {
    if (patch) note(scope, { type: 'state', parent: scope.frame.parentId, ...patch })
    const id = crypto.randomUUID()
    note(scope, { type: 'ask', callId: call.item.id, id, kind, input: toReadableJson(input), expiresAt, client })
  })
  if (!tooLarge) return suspended
  return commitResult(scope, call, { outcome: failure('invalid_input', `The call did not run. ${tooLarge.message}`) })
}

/** Notes a call's result. A durable tool is given only stored results, since its replay must find what it saw. */
export async function commitResult(scope: Scope, call: Call, settlement: Settlement): Promise<undefined> {
  noteResult(scope, call, settlement)
  // With too few queries left, nothing starts on the strength of a result, so they can all share the last append.
  if (call.innerKey !== undefined && !scope.clock.isRunningOut?.()) await commit(scope)
}

/** Notes a call's result, after those of any calls that are left open beneath it. */
export function noteResult(scope: Scope, call: Call, settlement: Settlement): void {
  const { state, wakeUps } = scope
  const { outcome, draft, durationMs } = settlement
  if (draft) noteWritten(scope, call, draft)
  const fact = resultFact(scope, call, settlement)
  for (const open of openCallsBeneath(call)) {
    for (const closing of cancellationOf(open, 'its agent was stopped')) note(scope, closing)
  }

  // A result that the store cannot take fails its own call, and leaves the other calls of its append unharmed.
  const tooLarge = catchTooLarge(() => note(scope, fact))
  if (tooLarge) {
    const item = resultItem(call.item, withEffects(call, unstorableOutcome(outcome, tooLarge)), durationMs)
    note(scope, { type: 'result', item, handoff: fact.handoff })
  }
  // An awaited call may also have been closed beneath this one.
  for (const id of wakeUps.afterResultOf ?? []) {
    if (!state.calls.get(id)?.result) continue
    wakeUps.afterResultOf?.delete(id)
    wakeUp(wakeUps)
  }
}

function resultFact(
  scope: Scope,
  call: Call,
  { outcome, draft = newDraft(), durationMs, isReusable }: Settlement,
): Fact<'result'> {
  const handoff = outcome.ok ? draft.handoff : undefined
  if (handoff !== undefined && stepOf(scope.state, call).handoff !== undefined) {
    return {
      type: 'result',
      item: resultItem(call.item, failure('failed', 'This step has already handed the conversation over.')),
    }
  }
  const patch = finalPatch(scope, call, draft)
  const item = withCause(resultItem(call.item, withEffects(call, outcome), durationMs), draft.cause)
  const sources = outcome.ok && sourcesBeneath(call)
  if (sources) item.sources = sources
  // An amended call's output is not that of the arguments by which the cache knows it.
  const cache = (isReusable && !isAmended(call.approval?.decision)) || undefined
  return { type: 'result', item, cache, handoff, ...patch }
}

/** A `setState` function that throws does not fail its call, whose effect has happened. The developer is told instead. */
function finalPatch(scope: Scope, { item }: Call, draft: Draft): StoredPatch | undefined {
  const { patch, thrown } = applyUpdates(scope, draft)
  if (draft.lastUpdate && !patch) {
    draft.cause ??= thrown
    const message = `"${item.name}" changed no state, because a function that it gave to setState() threw. The error is the cause of its result.`
    warn(scope, { code: 'state_not_set', message })
  }
  for (const key in patch) {
    const meant = !Object.hasOwn(scope.frame.memory.state, key) && misspeltKey(key, scope.agent.state.get())
    if (!meant) continue
    const message = `"${item.name}" set the state key "${key}", but initialState has "${meant}". Mend the spelling, or add it there.`
    warn(scope, { code: 'unknown_state_key', message })
  }
  return patch && shortenPatch(scope.frame.memory.state, patch)
}

/** Notes what a call has written for pages, as it ends or has to wait. A part that is too large does not fail it. */
export function noteWritten(scope: Scope, { item }: Call, { written }: Draft): void {
  for (const part of written.values()) {
    const tooLarge = catchTooLarge(() => note(scope, { type: 'data', callId: item.id, ...part }))
    if (!tooLarge) continue
    warn(scope, { code: 'data_left_out', message: `The data part "${part.name}" was not stored. ${tooLarge.message}` })
  }
  written.clear()
}

/** The pages that a call's sub-agent cited or, for a durable tool, those that the sub-agents it called did. */
function sourcesBeneath({ child, inner }: Call): Source[] | undefined {
  if (child) return sourcesIn(child.items)
  return inner && sourcesIn(inner.calls.flatMap(({ result }) => result ?? []))
}

function unstorableOutcome(outcome: ToolOutcome, { message }: StorageError): ToolOutcome {
  if (!outcome.ok)
    return failure(outcome.code, `${outcome.error.slice(0, 200).toWellFormed()}… The rest is lost. ${message}`)
  return failure('invalid_output', `The call ran, and any effect stands, but its result could not be kept. ${message}`)
}
