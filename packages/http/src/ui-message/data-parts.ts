import type { Source } from 'pawl'
import type { Retraction, Update } from '../narrator.ts'
import { inputOf, readable } from './values.ts'

/** A chunk of the UI message stream. */
export type Chunk = { type: string; [field: string]: any }

type ResultUpdate = Extract<Update, { type: 'tool.result' }>

// A data part can only be replaced whole. Sent at every word, a text would cost the square of its length.
const growthBeforeResend = 1.03

/** The outcome of a call that an earlier message made. A response cannot change any message but its own. */
export function backgroundChunk(update: ResultUpdate): Chunk {
  return { type: 'data-background', id: update.toolCallId, data: outcomeOf(update) }
}

/** The protocol has no sub-agents, so each of their texts and calls is a `data-subagent` part, updated under its id. */
export function subAgentChunks(): (update: Update | Retraction) => Chunk[] {
  const texts = new Map<string, string>()
  const sources = new Map<string, Source[]>()
  const sentLengths = new Map<string, number>()
  const calls = new Map<string, object>()

  return (update) => {
    const { path, stepId, agent } = update
    const part = (id: string, data: object): Chunk[] => [{ type: 'data-subagent', id, data: { path, agent, ...data } }]
    function textPart(): Chunk[] {
      const text = texts.get(stepId) ?? ''
      sentLengths.set(stepId, text.length)
      return part(stepId, { text, sources: sources.get(stepId) })
    }

    switch (update.type) {
      case 'tool.call': {
        const { toolCallId, toolName } = update
        const call = { toolCallId, toolName, input: inputOf(update.arguments) }
        calls.set(toolCallId, call)
        return part(toolCallId, call)
      }
      case 'tool.result': {
        const call = calls.get(update.toolCallId)
        return call || update.isShown ? part(update.toolCallId, { ...call, ...outcomeOf(update) }) : []
      }
      case 'delta': {
        if (update.kind !== 'text') return []
        const text = (texts.get(stepId) ?? '') + update.delta
        texts.set(stepId, text)
        return text.length >= (sentLengths.get(stepId) ?? 0) * growthBeforeResend ? textPart() : []
      }
      case 'sources':
        sources.set(stepId, update.sources)
        return textPart()
      case 'files':
        return part(`${stepId}:files`, { files: update.files })
      case 'close':
        return update.kind === 'text' ? textPart() : []
      case 'retract':
        texts.delete(stepId)
        return sentLengths.delete(stepId) ? part(stepId, { text: '' }) : []
      default:
        return []
    }
  }
}

function outcomeOf({ toolCallId, toolName, result }: ResultUpdate): object {
  const { output, error: errorText, code, denialReason: reason, amendedInput } = result
  return { toolCallId, toolName, output: readable(output), errorText, code, reason, editedArgs: readable(amendedInput) }
}
