import { wellFormed } from '../../define/contracts/history.ts'
import type { LogEntry } from '../log/entries.ts'
import { beginFrame, newTurn } from './create.ts'
import { expectIdle, expectTurn, fail } from './expect.ts'
import { dropLapsedWaiter } from './fold-inbox.ts'
import { dropAnswer, lastAnsweringTurn, rewindTo } from '../../features/rewind/fold.ts'
import { turnNamed } from './inbox.ts'
import { openCalls, unfinishedTurn } from './tree.ts'
import type { ThreadState } from './types.ts'

/** A writer takes the thread, or renews its hold. */
export function takeLease(state: ThreadState, { writer, until, at }: LogEntry<'lease'>): void {
  if (state.lease?.writer !== writer) dropLapsedWaiter(state, at)
  const turn = unfinishedTurn(state)
  if (turn && state.lease?.writer !== writer) {
    if (state.lease) turn.takeovers++
    turn.hasProgressed = false
  }
  state.lease = { writer, until }
}

/** The writer lets go. */
export function release(state: ThreadState, { deadline, error, partialText, at }: LogEntry<'release'>): void {
  state.lease = undefined
  state.releasedAt = at
  const turn = unfinishedTurn(state)
  if (!turn) return
  turn.leftBy = { deadline, error, at }
  turn.partialText = partialText ?? turn.partialText
  if (error) turn.failures++
  if (deadline && !turn.hasProgressed) turn.stalls++
  if (!deadline && openCalls(turn.root).length === 0) state.memory.hasFailed = true
}

/** A turn begins. */
export function beginTurn(state: ThreadState, entry: LogEntry<'turn'>): void {
  const { turnId, input, rewind, regenerate, transformed, note, agent, inCharge = agent, writer, at } = entry
  if (unfinishedTurn(state)) fail('the turn before it has not ended')
  if (turnNamed(state, turnId)) fail('its turn id is taken')
  if (rewind !== undefined) rewindTo(state, rewind, at)
  const replaced = regenerate && lastAnsweringTurn(state)
  const replacedItems = replaced && dropAnswer(replaced.root)
  if (note !== undefined) state.memory.history.push({ type: 'message', role: 'system', content: note })
  // Keys start from the writer's id, which is random and begins one turn at most. Many threads may share a turn id.
  const root = beginFrame(state.memory, wellFormed(input, state.callIds), { key: writer, path: [] })
  root.owesAnswer ||= !!regenerate
  const replaces = replaced?.id
  const turn = newTurn(turnId, { items: input, rewind, regenerate, transformed }, root)
  state.lastTurn = Object.assign(turn, { replaces, replacedItems, agent, inCharge, firstInCharge: inCharge })
  state.turns.set(turnId, state.lastTurn)
}

/** The turn is done, or stopped. */
export function endTurn(state: ThreadState, { stopped, partialText }: LogEntry<'end'>): void {
  const turn = expectTurn(state)
  expectIdle(turn.root)
  turn.end = { stopped }
  turn.partialText = partialText ?? turn.partialText
}

/** Resets the counts that end a turn which keeps crashing or running out of time, if the entry got it further. */
export function noteProgress({ lastTurn }: ThreadState, { type }: LogEntry): void {
  const isProgress = type === 'step' || type === 'ask' || type === 'decision' || type === 'result'
  if (!lastTurn || !isProgress) return
  lastTurn.hasProgressed = true
  lastTurn.stalls = 0
  lastTurn.takeovers = 0
  lastTurn.failures = 0
  if (type === 'step') lastTurn.partialText = undefined
}
