import type { Agent } from 'pawl'
import { createHandler, type Handler } from '../handler.ts'
import type { HandlerOptions } from '../options.ts'
import type { Protocol } from '../protocol.ts'
import { createEncoder, toInterrupt, type AguiEvent } from './encoder.ts'
import { messagesOf } from './messages.ts'
import { readInput } from './request.ts'

const protocol: Protocol = {
  owner: 'aguiHandler()',
  history: (record) => ({ messages: messagesOf(record), interrupts: record.pending.map(toInterrupt) }),
  read(body) {
    const { runId, ...submission } = readInput(body)
    const { threadId, message, replies } = submission
    return {
      ...submission,
      encoder(record, turnId) {
        // A client whose messages end with the turn's own has none of the answer, and is sent it as it first was.
        // Any other may hold text that was cut off and never stored, which only a snapshot can take back.
        const isKnown = record.turns.some((turn) => turn.turnId === turnId)
        const isRetry = message && !message.isAnswered && replies.length === 0
        const snapshot: AguiEvent | undefined =
          isKnown && !isRetry ? { type: 'MESSAGES_SNAPSHOT', messages: messagesOf(record) } : undefined
        return createEncoder({ threadId, runId }, snapshot)
      },
    }
  },
}

/** Serves an agent over AG-UI. POST runs a turn, and `GET ?threadId=` gives a thread's messages and interrupts. */
export function aguiHandler<Context>(agent: Agent<any, Context>, options: HandlerOptions<NoInfer<Context>>): Handler {
  return createHandler(protocol, agent, options)
}
