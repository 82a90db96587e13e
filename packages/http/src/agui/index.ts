import type { Agent } from 'pawl'
import { createHandler, type Handler } from '../handler.ts'
import type { HandlerOptions } from '../options.ts'
import type { Protocol } from '../protocol.ts'
import { createEncoder } from './encoder.ts'
import { backgroundField, isInterrupt, toInterrupt } from './interrupts.ts'
import { messagesOf } from './messages.ts'
import { readInput } from './request.ts'

const protocol: Protocol = {
  owner: 'aguiHandler()',
  history: (history) => ({
    messages: messagesOf(history),
    interrupts: history.pending.filter(isInterrupt).map((request) => toInterrupt(request)),
    ...backgroundField(history.pending),
  }),
  read(body) {
    const input = readInput(body)
    return { ...input, encoder: (setting) => createEncoder(input, setting) }
  },
}

/** Serves an agent over AG-UI. POST runs a turn, and `GET ?threadId=` gives a thread's messages and interrupts. */
export function aguiHandler<Context>(agent: Agent<any, Context>, options: HandlerOptions<NoInfer<Context>>): Handler {
  return createHandler(protocol, agent, options)
}
