import type { Update } from '../narrator.ts'
import type { Message } from './messages.ts'

/** A client runs any unanswered call to a tool of its own, so in another's turn it is shown one only with its result. */
export interface OthersCalls {
  /** The updates to tell in the place of one. */
  pass(update: Update): Update[]
  /** A snapshot without the calls that are held back. */
  hideIn(messages: Message[]): Message[]
}

/** Holds back the calls to the tools with these names. */
export function holdBackCalls(toolNames: string[]): OthersCalls {
  const names = new Set(toolNames)
  const waiting = new Map<string, Update>()
  return {
    pass(update) {
      if (!('toolName' in update) || !names.has(update.toolName)) return [update]
      if (update.type === 'tool.call') waiting.set(update.toolCallId, update)
      if (update.type !== 'tool.result') return []
      const call = waiting.get(update.toolCallId)
      return call ? [call, update] : [update]
    },
    hideIn(messages) {
      if (names.size === 0) return messages
      const answered = new Set(messages.map((message) => Object(message).toolCallId))
      const isShown = (call: any): boolean => answered.has(call?.id) || !names.has(call?.function?.name)
      return messages.map((message) =>
        Array.isArray(message.toolCalls) ? { ...message, toolCalls: message.toolCalls.filter(isShown) } : message,
      )
    },
  }
}
