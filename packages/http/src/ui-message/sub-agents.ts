import type { Update } from '../updates.ts'
import { inputOf, readable } from './values.ts'

/** A chunk of the UI message stream. */
export type Chunk = { type: string; [field: string]: any }

/** The protocol has no sub-agents, so each of their texts and calls is a `data-subagent` part, updated under its id. */
export function subAgentChunks(): (update: Update) => Chunk[] {
  const texts = new Map<string, string>()
  const calls = new Map<string, object>()

  return (update) => {
    const { path, stepId } = update
    const part = (id: string, data: object): Chunk[] => [{ type: 'data-subagent', id, data: { path, ...data } }]
    if (update.type === 'tool.call') {
      const { toolCallId, toolName } = update
      const call = { toolCallId, toolName, input: inputOf(update.arguments) }
      calls.set(toolCallId, call)
      return part(toolCallId, call)
    }
    if (update.type === 'tool.result') {
      const { output, error: errorText } = update.result
      return part(update.toolCallId, { ...calls.get(update.toolCallId), output: readable(output), errorText })
    }
    if (!('kind' in update) || update.kind !== 'text') return []
    // A data part can only be replaced whole, so text is sent when it is complete.
    if (update.type === 'delta') texts.set(stepId, (texts.get(stepId) ?? '') + update.delta)
    return update.type === 'close' ? part(stepId, { text: texts.get(stepId) }) : []
  }
}
