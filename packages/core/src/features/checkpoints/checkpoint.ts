import type { Item } from '../../define/contracts/items.ts'
import type { Entry } from '../../define/contracts/thread.ts'
import { emptyState } from '../../kernel/state/create.ts'
import { newestVersion, type Fact } from '../../kernel/state/entries.ts'
import { backgroundCalls, callsOf, withCallsBeneath } from '../../kernel/state/tree.ts'
import type { CachedResult, Memory, Older, ThreadState, Turn } from '../../kernel/state/types.ts'
import { addMarks, hash, hasMark } from './marks.ts'

// A checkpoint is the state between two turns, without what has been unloaded. It is only a shortcut: the entries before
// it give the same state, and are read in its place if it is damaged, or if something older is asked for.

/** What a checkpoint's `data` holds. */
interface Saved extends Pick<ThreadState, 'length' | 'lease' | 'releasedAt' | 'inbox' | 'background' | 'usageByModel'> {
  memory: Memory
  keptMemories: [string, Memory][]
  cache: [string, CachedResult][]
  /** Only those that have calls in the background. */
  turns: Turn[]
  /** The requests of those turns, in the order in which they were made. */
  requests: [string, string][]
  older: Older
}

/** Raise it whenever `Saved`, or a type in it, changes. A checkpoint of another layout is skipped, and not misread. */
const currentLayout = 3

/** Whether a new checkpoint would save later runs work: the last one was of no use, or more has been unloaded since. */
export function needsCheckpoint(state: ThreadState): boolean {
  return !!state.hasPassedCheckpoint || unloadedCount(state) > (state.older?.unloadedCount ?? 0)
}

/** The checkpoint of a thread with no unfinished turn. A new turn must follow it in the same append. */
export function checkpointOf(state: ThreadState): Fact<'checkpoint'> {
  const { length, lease, releasedAt, inbox, background, usageByModel, memory, keptMemories = [], cache = [] } = state
  const turnIds = new Set<string | undefined>(backgroundCalls(state).map(({ turnId }) => turnId))
  const saved: Saved = {
    length,
    lease,
    releasedAt,
    inbox,
    background,
    usageByModel,
    memory: withoutUnloaded(memory),
    keptMemories: [...keptMemories].map(([name, kept]) => [name, withoutUnloaded(kept)]),
    cache: [...cache],
    turns: [...state.turns.values()].filter(({ id }) => turnIds.has(id)),
    requests: [...state.requests].filter(([, callId]) => turnIds.has(state.calls.get(callId)?.turnId)),
    older: olderOf(state),
  }
  // Frames share these memories, so each frame is saved with a name in its memory's place. The root memory's is empty.
  const names = new Map<unknown, string>([
    [memory, ''],
    ...[...keptMemories].map(([name, kept]) => [kept, name] as const),
  ])
  const data = JSON.stringify(saved, (_key, value: unknown) => names.get(value) ?? value)
  return { type: 'checkpoint', position: length, layout: currentLayout, data, digest: hash(data) }
}

/** The state just after a checkpoint, unless that is damaged or from a release that lays it out otherwise. */
export function restoreCheckpoint({ v: version, position, layout, data, digest }: Entry): ThreadState | undefined {
  if (version > newestVersion || layout !== currentLayout) return undefined
  if (typeof data !== 'string' || hash(data) !== digest) return undefined
  const { turns, requests, keptMemories, cache, ...saved }: Saved = JSON.parse(data)
  if (saved.length !== position) return undefined
  const state: ThreadState = {
    ...emptyState(),
    ...saved,
    length: saved.length + 1,
    memory: withGap(saved.memory),
    keptMemories: new Map(keptMemories.map(([name, kept]) => [name, withGap(kept)])),
    cache: new Map(cache),
    requests: new Map(requests),
  }
  for (const turn of turns) restoreTurn(state, turn)
  return state
}

/** Whether a turn with this id may lie before the checkpoint. It never says no wrongly. */
export function mayBeOlderTurn({ older }: ThreadState, turnId: string): boolean {
  return !!older && hasMark(older.turnMarks, turnId, turnMarkLength)
}

/** Likewise for a call. */
export function mayBeOlderCall({ older }: ThreadState, callId: string): boolean {
  return !!older && (older.callMarks.length >= maxCallMarksLength || hasMark(older.callMarks, callId, callMarkLength))
}

/** A message as its entry stores it. A fold from a checkpoint cannot tell that a call's id is taken, so it is changed here. */
export function withFreeCallIds(state: ThreadState, input: Item[]): { input: Item[]; transformed?: true } {
  const free = (id: string): string =>
    state.callIds.has(id) || mayBeOlderCall(state, id) ? `${id}_at${state.length}` : id
  if (input.every((item) => item.type !== 'tool_call' || free(item.id) === item.id)) return { input }
  const renamed = input.map((item) => {
    if (item.type === 'tool_call') return { ...item, id: free(item.id) }
    return item.type === 'tool_result' ? { ...item, toolCallId: free(item.toolCallId) } : item
  })
  return { input: renamed, transformed: true }
}

// Taking a new turn id for an old one costs a read of the whole log, so turns get long marks. Taking a new call id for an
// old one only adds a suffix to it. So after a thousand calls every id is taken for old, and those marks stop growing.
const turnMarkLength = 4
const callMarkLength = 3
const maxCallMarksLength = 1000 * callMarkLength

function olderOf(state: ThreadState): Older {
  const { older, turns, joined = new Map(), callIds, length } = state
  return {
    positions: [length, ...(older?.positions.slice(0, 1) ?? [])],
    unloadedCount: unloadedCount(state),
    turnMarks: addMarks(older?.turnMarks ?? '', [...turns.keys(), ...joined.keys()], turnMarkLength),
    callMarks: addMarks(older?.callMarks ?? '', callIds, callMarkLength).slice(0, maxCallMarksLength),
  }
}

function unloadedCount({ memory, keptMemories }: ThreadState): number {
  return [memory, ...(keptMemories?.values() ?? [])].reduce((sum, { unloaded }) => sum + (unloaded?.upTo ?? 0), 0)
}

function withoutUnloaded(memory: Memory): Memory {
  const upTo = memory.unloaded?.upTo ?? 0
  return {
    ...memory,
    history: memory.history.slice(upTo),
    // Going back past a checkpoint reads the entries before it.
    undo: [],
    substitutes: memory.substitutes?.filter(({ to }) => to > upTo),
  }
}

/** What was unloaded becomes a gap in the array, so that every item keeps the index by which entries know it. */
function withGap(memory: Memory): Memory {
  const history: Item[] = []
  history.length = memory.unloaded?.upTo ?? 0
  for (const item of memory.history) history.push(item)
  return { ...memory, history }
}

function restoreTurn(state: ThreadState, turn: Turn): void {
  turn.isOlder = true
  state.turns.set(turn.id, turn)
  const calls = callsOf(turn.root).flatMap(withCallsBeneath)
  for (const call of calls) {
    state.calls.set(call.item.id, call)
    state.callIds.add(call.item.id)
  }
  for (const frame of [turn.root, ...calls.flatMap(({ child }) => child ?? [])]) {
    const name: unknown = frame.memory
    if (typeof name === 'string') frame.memory = state.keptMemories?.get(name) ?? state.memory
  }
}
