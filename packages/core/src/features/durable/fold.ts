import type { LogEntry } from '../../kernel/state/entries.ts'
import { expectOpenCall, fail } from '../../kernel/state/tree.ts'
import type { Call, ThreadState } from '../../kernel/state/types.ts'

/** A durable tool begins. */
export function beginDurable(state: ThreadState, { callId, at }: LogEntry<'durable'>): void {
  const call = expectOpenCall(state, callId)
  if (call.inner) fail('its durable tool has already begun')
  call.inner = { startedAt: at, calls: [], settledIds: [] }
}

/** A durable tool makes a call. */
export function addInnerCall(
  state: ThreadState,
  { parent, key, id, name, arguments: text, wakeAt }: LogEntry<'call'>,
): void {
  const outer = expectOpenCall(state, parent)
  if (!outer.inner) return fail('its durable tool has not begun')
  if (state.calls.has(id)) fail('its call id is taken')
  const call: Call = {
    item: { type: 'tool_call', id, name, arguments: text },
    agent: outer.agent,
    turnId: outer.turnId,
    parentId: parent,
    path: [...outer.path, parent],
    stepIndex: outer.stepIndex,
    // The index keeps a key from user code, which may be any text, out of HTTP headers.
    key: `${outer.key}_${outer.inner.calls.length}`,
    innerKey: key,
    wakeAt,
    starts: [],
  }
  outer.inner.calls.push(call)
  state.calls.set(id, call)
  state.callIds.add(id)
}
