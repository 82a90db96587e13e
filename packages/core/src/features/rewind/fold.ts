import { isFromModel, type Item } from '../../define/contracts/items.ts'
import type { Json } from '../../define/contracts/json.ts'
import { patchState } from '../../kernel/state/fold-step.ts'
import { turnNamed } from '../../kernel/state/inbox.ts'
import { callsBeneath, callsOf, fail, turnsFrom } from '../../kernel/state/tree.ts'
import type { Call, Frame, Memory, ThreadState, Turn } from '../../kernel/state/types.ts'

/** Hides a turn and all later ones from the model, and puts the state back to what it was before that turn. */
export function rewindTo(state: ThreadState, turnId: string, newTurnId: string): void {
  const target = turnNamed(state, turnId)
  if (!target || target.isOlder) return fail('the turn that it goes back to is unknown')
  const newlyHidden = turnsFrom(state, target).filter(({ isRewound }) => !isRewound)
  for (const turn of newlyHidden.toReversed()) {
    turn.isRewound = true
    forget(state, turn.root)
    for (const item of turn.replacedItems ?? []) state.memory.history.push(item)
  }

  const isShown = (id: string | undefined): boolean => id !== undefined && !state.turns.get(id)?.isRewound
  const undelivered = [...state.calls.values()].filter(
    ({ background, turnId: madeIn }) => background && isShown(madeIn) && !isShown(background.deliveredIn),
  )
  // The effects of a call that is still shown stand, and so does what it has set in the state.
  const patches = undelivered.flatMap(({ background }) => background?.patches ?? [])
  for (const each of patches.filter((each) => !isShown(each.turnId)).sort((a, b) => a.position - b.position)) {
    patchState(state.memory, { patch: each.patch })
    each.turnId = newTurnId
  }
  state.background = undelivered.map(({ item }) => item.id)
}

/** Takes a frame, and the sub-agents beneath it, out of the memories that they added to. */
function forget(state: ThreadState, frame: Frame): void {
  const forgetBeneath = (call: Call): void =>
    call.child ? forget(state, call.child) : callsBeneath(call).toReversed().forEach(forgetBeneath)
  callsOf(frame).reverse().forEach(forgetBeneath)
  const { memory, start } = frame
  const lastCaller = state.calls.get(memory.usedBy ?? '')
  // A background call of a turn that is still shown may be in the middle of a kept history.
  if ((lastCaller && !lastCaller.result) || start > memory.history.length) return
  truncate(memory, start)
  undoChanges(memory, frame.undoAtStart)
  memory.unloaded = frame.unloadedAtStart
}

/** Takes back all changes of the state but the first `count`. */
function undoChanges(memory: Memory, count: number): void {
  if (memory.undo.length <= count) return
  const values = new Map(Object.entries(memory.state))
  for (const { key, before, length } of memory.undo.splice(count).reverse()) {
    const value = length === undefined ? before : (values.get(key) as Json[]).slice(0, length)
    if (value === undefined) values.delete(key)
    else values.set(key, value)
  }
  memory.state = Object.fromEntries(values)
}

/** The turn whose answer `regenerate()` replaces: the last, unless that answered no message and gave nothing. */
export function lastAnsweringTurn({ turns }: ThreadState): Turn | undefined {
  const isSilent = ({ isForBackground, replacedItems, replaces, root }: Turn): boolean =>
    replacedItems ? replaces === undefined : !!isForBackground && root.steps.length === 0 && !root.interjections
  return [...turns.values()].findLast((turn) => !turn.isRewound && !isSilent(turn))
}

/** Takes a turn's answer out of the history, with any earlier try at it that was sent back as invalid, and gives it. */
export function dropAnswer({ memory, steps, repairedStep = -1 }: Frame, from: number): Item[] {
  const { history } = memory
  let length = history.length
  while (length > from && history[length - 1] && isFromModel(history[length - 1] as Item)) length--
  const triedAt = steps[repairedStep]?.start ?? length
  // Anything but the one request for a repair, such as a call's result, must stay.
  if (history.slice(triedAt, length).filter((item) => !isFromModel(item)).length === 1) length = triedAt
  const answer = history.slice(length)
  truncate(memory, length)
  return answer
}

/** Shortens an agent's history, and all that is known about it by position. */
function truncate(memory: Memory, length: number): void {
  memory.history.length = Math.min(length, memory.history.length)
  memory.accepted = Math.min(memory.accepted, length)
  memory.substitutes &&= memory.substitutes
    .filter(({ from }) => from < length)
    .map((substitute) => ({ ...substitute, to: Math.min(substitute.to, length) }))
}
