import type { Agent } from 'pawl'
import { checkSent, malformed } from '../failures.ts'
import { createHandler, type Handler } from '../handler.ts'
import type { HandlerOptions } from '../options.ts'
import type { Protocol } from '../protocol.ts'
import { idSchema } from '../user-message.ts'
import { createEncoder } from './encoder.ts'
import { messagesOf } from './messages.ts'
import { readChat } from './request.ts'

const protocol: Protocol = {
  owner: 'uiMessageHandler()',
  headers: { 'x-vercel-ai-ui-message-stream': 'v1' },
  terminator: '[DONE]',
  history: (history) => ({ messages: messagesOf(history) }),
  read(body) {
    const chat = readChat(body)
    return { ...chat, detach: Object(body).detach === true, encoder: (setting) => createEncoder(setting, chat) }
  },
  readJoin(url) {
    const id = joinedThreadId(url)
    if (id === undefined) return undefined
    const threadId = checkSent("The thread's id", idSchema, id)
    return { threadId, replies: [], action: 'join', encoder: (setting) => createEncoder(setting) }
  },
}

/** Serves an agent to the AI SDK's `useChat`. POST runs a turn, and `GET ?threadId=` gives a thread's messages. */
export function uiMessageHandler<Context>(
  agent: Agent<any, Context>,
  options: HandlerOptions<NoInfer<Context>>,
): Handler {
  return createHandler(protocol, agent, options)
}

/** `resumeStream()` asks for `ID/stream`. An app with only one route can have it ask for `?threadId=ID&join`. */
function joinedThreadId({ pathname, searchParams }: URL): string | undefined {
  const threadId = searchParams.get('threadId')
  if (threadId !== null) return searchParams.has('join') ? threadId : undefined
  const [id, action] = pathname.split('/').slice(-2)
  try {
    return action === 'stream' ? decodeURIComponent(id ?? '') : undefined
  } catch {
    throw malformed("The thread's id in the path is not properly encoded.")
  }
}
