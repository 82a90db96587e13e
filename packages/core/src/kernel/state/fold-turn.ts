import { wellFormed } from '../../define/contracts/history.ts'
import { dropAnswer, lastAnsweringTurn, rewindTo } from '../../features/rewind/fold.ts'
import { beginFrame, newTurn, noSetbacks } from './create.ts'
import type { LogEntry } from './entries.ts'
import { dropWaiters, turnNamed } from './inbox.ts'
import { backgroundCalls, expectIdle, fail, isRunning, openCalls, topCallOf, unfinishedTurn } from './tree.ts'
import type { ThreadState } from './types.ts'

/** A writer takes the thread, or renews its hold. */
export function takeLease(state: ThreadState, { writer, until, overtakes }: LogEntry<'lease'>): void {
  if (overtakes) dropWaiters(state, overtakes)
  if (state.lease?.writer !== writer) countTakeover(state)
  state.lease = { writer, until }
}

/** A run that died counts against the background calls that it was running or, if there were none, against its turn. */
function countTakeover(state: ThreadState): void {
  const running = backgroundCalls(state).filter(isRunning)
  for (const { background } of running) {
    if (!background?.lastTry) continue
    background.lastTry.isRunning = false
    background.wasCut = true
    background.takeovers++
  }
  const turn = unfinishedTurn(state)
  if (!turn) return
  if (state.lease && running.length === 0) turn.takeovers++
  turn.hasProgressed = false
}

/** The writer lets go. */
export function release(state: ThreadState, { deadline, error, partialText, at }: LogEntry<'release'>): void {
  state.lease = undefined
  state.releasedAt = at
  const turn = unfinishedTurn(state)
  if (!turn) return
  turn.leftBy = { deadline, error, at }
  if (partialText) Object.assign(turn, { partialText, hasFailedMidAnswer: !!error && error.code !== 'aborted' })
  if (error) turn.failures++
  if (deadline && !turn.hasProgressed) turn.stalls++
  if (!deadline && openCalls(turn.root).length === 0) state.memory.hasFailed = true
}

/** A turn begins. */
export function beginTurn(state: ThreadState, entry: LogEntry<'turn'>): void {
  const { turnId, input, rewind, regenerate, recorded, transformed, caller, note, writer } = entry
  const { agent, inCharge = agent } = entry
  if (unfinishedTurn(state)) fail('the turn before it has not ended')
  if (turnNamed(state, turnId)) fail('its turn id is taken')
  if (rewind !== undefined) rewindTo(state, rewind, turnId)
  const replaced = regenerate && lastAnsweringTurn(state)
  // Before version 3 it also dropped any answer just before that turn, and later entries count on those positions.
  const replacedItems = replaced && dropAnswer(replaced.root, entry.v >= 3 ? replaced.root.start : 0)
  if (note !== undefined) state.memory.history.push({ type: 'message', role: 'system', content: note })
  // Keys start from the writer's id, which is random and begins one turn at most. Many threads may share a turn id.
  const root = beginFrame(state.memory, wellFormed(input, state.callIds), { key: writer, path: [] })
  root.owesAnswer ||= !!regenerate
  const replaces = replaced?.id
  const turn = newTurn(turnId, { items: input, rewind, regenerate, recorded, transformed, caller }, root)
  turn.isForBackground = entry.background
  state.lastTurn = Object.assign(turn, { replaces, replacedItems, agent, inCharge, firstInCharge: inCharge })
  state.turns.set(turnId, state.lastTurn)
}

/** The turn is done, or stopped. */
export function endTurn(state: ThreadState, { v: version, stopped, partialText, cutShort }: LogEntry<'end'>): void {
  const { memory } = state
  const turn = unfinishedTurn(state) ?? fail('no turn is open')
  const { steps } = expectIdle(turn.root)
  turn.end = { stopped }
  turn.partialText = partialText ?? turn.partialText
  if (cutShort && partialText) {
    memory.history.push({ type: 'message', role: 'assistant', content: partialText, cutShort })
  } else if (turn.replacedItems && steps.length === 0 && version >= 3) {
    // `regenerate()` gave no answer, so the old one comes back. Older entries count on positions, so their endings add nothing.
    for (const item of turn.replacedItems) memory.history.push(item)
    turn.replaces = undefined
  }
}

/** Clears the setbacks of the turn, and of the background call that an entry is beneath, if the entry got them further. */
export function noteProgress(state: ThreadState, entry: LogEntry): void {
  const { lastTurn } = state
  const { type } = entry
  if (!lastTurn || (type !== 'step' && type !== 'ask' && type !== 'decision' && type !== 'result')) return
  const call = state.calls.get(callIdOf(state, entry) ?? '')
  const background = call && topCallOf(state, call).background
  for (const work of background ? [lastTurn, background] : [lastTurn])
    Object.assign(work, noSetbacks(), { hasProgressed: true })
  if (type === 'step' && !call) lastTurn.partialText = undefined
}

function callIdOf(state: ThreadState, entry: LogEntry<'step' | 'ask' | 'decision' | 'result'>): string | undefined {
  if (entry.type === 'decision') return state.requests.get(entry.decision.id)
  if (entry.type === 'result') return entry.item.toolCallId
  return entry.type === 'ask' ? entry.callId : entry.parent
}
