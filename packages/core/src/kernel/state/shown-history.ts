import { isContent } from '../../define/contracts/content.ts'
import type { Item, Source, ToolResultItem } from '../../define/contracts/items.ts'
import type { Memory, Substitute } from './types.ts'

const leftOutResult = "[This result is left out, because the model's provider refused a request that held it.]"
const leftOutMessages = "[Part of the conversation is left out here, because the model's provider refused it.]"

/** An agent's history as its tools see it: from the summary on, if some has been unloaded. */
export function loadedHistory({ history, unloaded }: Memory, length?: number): Item[] {
  return unloaded ? unloaded.items.concat(history.slice(unloaded.upTo, length)) : history.slice(0, length)
}

/** The history up to `length` as a model is shown it: loaded, and with every substitute in its place. */
export function shownHistory(
  memory: Memory,
  extra?: readonly Substitute[],
  length: number = memory.history.length,
): Item[] {
  if (!memory.substitutes && !extra) return loadedHistory(memory, length)
  const { history, unloaded } = memory
  // Of two that overlap, the one that begins first, or else the wider, or else the later, stands for both.
  const substitutes = [...(memory.substitutes ?? []), ...(extra ?? [])]
    .reverse()
    .sort((a, b) => a.from - b.from || b.to - a.to)
  const pieces: Item[][] = [unloaded?.items ?? []]
  let next = unloaded?.upTo ?? 0
  for (const { from, to, item } of substitutes) {
    if (from >= length) break
    if (from >= next) pieces.push(history.slice(next, from), [item])
    next = Math.max(next, to)
  }
  return pieces.flat().concat(history.slice(next, length))
}

/** The note that takes the place of a stretch which a provider refuses: one tool result, or whole exchanges. */
export function standInFor({ history }: Memory, from: number, to: number): Substitute {
  const first = history[from]
  if (first?.type === 'tool_result') {
    const item = first.ok ? { ...first, output: leftOutResult } : { ...first, error: leftOutResult }
    return { from, to, item, isRefused: true }
  }
  // The model must not repeat an effect because it has lost sight of it.
  const called = history
    .slice(from, to)
    .flatMap((item) => (item.type === 'tool_result' && item.ok ? item.toolName : []))
  const effects = called.length > 0 ? ` [These tools had been run in it: ${[...new Set(called)].join(', ')}.]` : ''
  return { from, to, item: { type: 'message', role: 'user', content: leftOutMessages + effects }, isRefused: true }
}

/** A runner sends only a result's output or error. So whatever else the model must know of it is written into those. */
export function annotateLastResult(memory: Memory): void {
  const from = memory.history.length - 1
  const result = memory.history[from]
  const item = result?.type === 'tool_result' && annotated(result)
  if (!item) return
  memory.substitutes ??= []
  memory.substitutes.push({ from, to: from + 1, item })
}

function annotated(result: ToolResultItem): ToolResultItem | undefined {
  const { amendedInput, sources } = result
  if (amendedInput === undefined && !sources) return undefined
  const notes = [
    amendedInput !== undefined &&
      `Whoever approved this call changed its arguments to ${JSON.stringify(amendedInput)}.`,
    sources && `Sources: ${sources.map(describeSource).join(', ')}`,
  ]
  return withNote(result, notes.filter(Boolean).join('\n'))
}

function describeSource({ url, fileId, filename, title = filename }: Source): string | undefined {
  return title && url ? `${title} <${url}>` : (url ?? title ?? fileId)
}

function withNote(result: ToolResultItem, note: string): ToolResultItem {
  if (!result.ok) return { ...result, error: `${note} ${result.error}` }
  const { output } = result
  if (isContent(output))
    return { ...result, output: { ...output, parts: [{ type: 'text', text: note }, ...output.parts] } }
  return { ...result, output: typeof output === 'string' ? `${note}\n\n${output}` : { note, output } }
}
