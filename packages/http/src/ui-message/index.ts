import type { Agent } from 'pawl'
import { createHandler, type Handler } from '../handler.ts'
import type { HandlerOptions } from '../options.ts'
import type { Protocol } from '../protocol.ts'
import { createEncoder } from './encoder.ts'
import { messagesOf } from './messages.ts'
import { readChat } from './request.ts'

const protocol: Protocol = {
  owner: 'uiMessageHandler()',
  headers: { 'x-vercel-ai-ui-message-stream': 'v1' },
  terminator: '[DONE]',
  history: (record) => ({ messages: messagesOf(record) }),
  read(body) {
    const { held, ...submission } = readChat(body)
    return { ...submission, encoder: (record, turnId) => createEncoder(record, turnId, held) }
  },
}

/** Serves an agent to the AI SDK's `useChat`. POST runs a turn, and `GET ?threadId=` gives a thread's messages. */
export function uiMessageHandler<Context>(
  agent: Agent<any, Context>,
  options: HandlerOptions<NoInfer<Context>>,
): Handler {
  const handle = createHandler(protocol, agent, options)
  return async (request) => (isReconnect(request) ? new Response(null, { status: 204 }) : handle(request))
}

/** `resumeStream()` asks to join a stream that another request is writing. 204 tells it that there is none. */
function isReconnect(request: Request): boolean {
  // `handle` explains what is not a web request, such as one with only a path for its URL.
  if (request?.method !== 'GET' || !URL.canParse(request.url)) return false
  const { pathname, searchParams } = new URL(request.url)
  return pathname.endsWith('/stream') && !searchParams.has('threadId')
}
