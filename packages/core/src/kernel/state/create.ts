import type { Item, ToolCallItem } from '../../define/contracts/items.ts'
import type { Message } from '../../define/contracts/sort-input.ts'
import { addUsage } from '../../define/contracts/usage.ts'
import type { Call, Frame, Memory, Setbacks, ThreadState, Turn } from './types.ts'

/** The state of a thread with no entries. */
export function emptyState(): ThreadState {
  return {
    length: 0,
    releasedAt: 0,
    inbox: [],
    background: [],
    usageByModel: {},
    memory: emptyMemory(),
    turns: new Map(),
    calls: new Map(),
    callIds: new Set(),
    requests: new Map(),
  }
}

/** The memory of an agent that has been told nothing. */
export function emptyMemory(): Memory {
  return { history: [], state: {}, undo: [], accepted: 0, hasFailed: false }
}

/** A turn in which nothing has happened yet. */
export function newTurn(id: string, message: Message, root: Frame): Turn {
  return { id, message, root, warnings: [], ...noSetbacks() }
}

/** The counts of work that is going well. */
export function noSetbacks(): Setbacks {
  return { stalls: 0, takeovers: 0, failures: 0, hasProgressed: false }
}

/** Begins an agent's part in a turn, and adds its input to its memory. */
export function beginFrame(
  memory: Memory,
  input: Item[],
  { key, path, parentId }: Pick<Frame, 'key' | 'path' | 'parentId'>,
): Frame {
  const start = memory.history.length
  for (const item of input) memory.history.push(item)
  return {
    key,
    path,
    parentId,
    memory,
    start,
    undoAtStart: memory.undo.length,
    unloadedAtStart: memory.unloaded,
    owesAnswer: input.length > 0,
    followsFailure: memory.hasFailed,
    input,
    items: [],
    steps: [],
    usage: addUsage(),
    usageByModel: {},
  }
}

/** A frame for hooks that run while there is no turn. It has the thread's state, and nothing of its history. */
export function frameWithoutTurn({ memory }: ThreadState): Frame {
  return beginFrame({ ...emptyMemory(), state: memory.state }, [], { key: '', path: [] })
}

/** A call that has only been asked for, at `index` in the step that `frame` takes next. */
export function newCall(
  { turnId, agent }: Pick<Call, 'turnId' | 'agent'>,
  frame: Frame,
  item: ToolCallItem,
  index: number,
): Call {
  const { parentId, path, steps } = frame
  return {
    item,
    agent,
    turnId,
    parentId,
    path,
    stepIndex: steps.length,
    key: `${frame.key}-${steps.length}.${index}`,
    starts: [],
  }
}
