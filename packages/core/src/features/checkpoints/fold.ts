import { user } from '../../define/contracts/input.ts'
import type { Item } from '../../define/contracts/items.ts'
import type { LogEntry } from '../../kernel/state/entries.ts'
import { notePlanning } from '../../kernel/state/fold-step.ts'
import { expectFrame, fail } from '../../kernel/state/tree.ts'
import type { Memory, ThreadState } from '../../kernel/state/types.ts'

/** A summary takes the place of an agent's older history, in all that hooks, tools and models see. */
export function unloadHistory(state: ThreadState, entry: LogEntry<'unload'>): void {
  const { upTo, summary } = entry
  const frame = expectFrame(state, entry)
  const { memory, start } = frame
  if (upTo > start || upTo <= (memory.unloaded?.upTo ?? 0)) fail('it unloads history that is not there')
  notePlanning(frame, entry.writer)
  memory.unloaded = { upTo, items: [...openingInstructions(memory), user(summary)] }
  memory.accepted = Math.max(memory.accepted, upTo)
  if (memory !== state.memory) return
  for (const [key, { historyLength }] of state.cache ?? []) if (historyLength <= upTo) state.cache?.delete(key)
}

/** The system messages that open a history are instructions, which no summary stands for. */
function openingInstructions({ history, unloaded }: Memory): Item[] {
  if (unloaded) return unloaded.items.slice(0, -1)
  const end = history.findIndex((item) => item.type !== 'message' || item.role !== 'system')
  return history.slice(0, end)
}
