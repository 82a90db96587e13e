import { HttpAgent } from '@ag-ui/client'
import { EventSchema, MessageSchema } from '@ag-ui/core/schemas'
import { AbstractChat, DefaultChatTransport, validateUIMessages } from 'ai'
import type { PendingRequest } from 'pawl'
import { aguiHandler, uiMessageHandler } from 'pawl/http'

/** What `useChat` wraps, with plain state in place of React's. */
export class Chat extends AbstractChat<any> {
  constructor(api: string, { messages = [], ...options }: any = {}) {
    const state = {
      status: 'ready' as const,
      error: undefined,
      messages,
      pushMessage: (message: any) => void (state.messages = [...state.messages, structuredClone(message)]),
      popMessage: () => void (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (at: number, each: any) => void (state.messages = state.messages.with(at, structuredClone(each))),
      snapshot: <T>(thing: T) => structuredClone(thing),
    }
    super({ id: 't', transport: new DefaultChatTransport({ api }), state, ...options })
  }
}

const historyAt = async (url: string) => (await fetch(`${url}?threadId=t`)).json()

/** A browser tab with `useChat`, opened on the thread's history. Each action rejects with the chat's error. */
async function openChat(url: string) {
  const { messages } = await historyAt(url)
  const chat = new Chat(url, { messages: messages.length > 0 ? await validateUIMessages({ messages }) : [] })
  const settle = (action: Promise<void>) => action.then(() => chat.error && Promise.reject(chat.error))
  const parts = (): any[] => chat.messages.flatMap(({ role, parts }) => parts.map((part: any) => ({ role, ...part })))
  return {
    messages: () => chat.messages,
    lines: () => parts().flatMap(({ role, type, text }) => (type === 'text' ? `${role}: ${text}` : [])),
    asked: () => parts().flatMap(({ state, approval }) => (state === 'approval-requested' ? approval.id : [])),
    outputs: () => parts().flatMap(({ state, output }) => (state === 'output-available' ? [output] : [])),
    ending: () => chat.lastMessage.metadata,
    hasResponse: () => chat.status === 'submitted' || chat.status === 'streaming',
    say: (text: string, id = text) => settle(chat.sendMessage({ id, parts: [{ type: 'text', text }] })),
    carryOn: () => settle(chat.sendMessage()),
    join: () => settle(chat.resumeStream()),
    hangUp: () => chat.stop(),
    edit: (messageId: string, text: string) => settle(chat.sendMessage({ messageId, text })),
    regenerate: (messageId?: string) => settle(chat.regenerate({ messageId })),
    async answer({ toolCallId, toolName }: PendingRequest, output: unknown) {
      await chat.addToolOutput({ tool: toolName, toolCallId, output })
      await settle(chat.sendMessage())
    },
    async approve(id: string, editedArgs?: object) {
      await chat.addToolApprovalResponse({ id, approved: true })
      await settle(chat.sendMessage(undefined, { body: { editedArgs: { [id]: editedArgs } } }))
    },
  }
}

/** The same with AG-UI's `HttpAgent`. Every event and stored message is checked against the protocol's schemas. */
async function openAgent(url: string) {
  const history = await historyAt(url)
  const client = new HttpAgent({
    url,
    threadId: 't',
    initialMessages: history.messages.map((each: unknown) => MessageSchema.parse(each)),
  })
  client.pendingInterrupts = history.interrupts
  let last: any
  let ending: any = { background: history.background }

  async function post(parameters = {}) {
    const resume = client.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: 'cancelled' as const }))
    last = undefined
    await client.runAgent({ resume, ...parameters }, { onEvent: ({ event }) => void (last = EventSchema.parse(event)) })
    if (last?.type === 'RUN_ERROR' && last.code !== 'abort') throw new Error(last.message)
    ending = last?.result
  }
  const upTo = (messageId: string) =>
    client.messages.slice(0, client.messages.findIndex(({ id }) => id === messageId) + 1)
  const isSpoken = ({ role, content, subagentRunId }: any) => /user|assistant/.test(role) && content && !subagentRunId
  return {
    messages: () => client.messages,
    lines: () => client.messages.filter(isSpoken).map(({ role, content }) => `${role}: ${content}`),
    asked: () => [...client.pendingInterrupts, ...(ending?.background ?? [])].map(({ id }) => id),
    outputs: () =>
      client.messages.flatMap((each: any) =>
        each.role === 'tool' && !each.metadata?.code ? [fromJson(each.content)] : [],
      ),
    ending: () => ending,
    hasResponse: () => last !== undefined,
    say: (content: string, id = content) => (client.addMessage({ id, role: 'user', content }), post()),
    carryOn: () => post(),
    join: () => post({ forwardedProps: { join: true } }),
    hangUp: async () => client.abortRun(),
    edit: (id: string, content: string) => (
      client.setMessages(upTo(id).with(-1, { id, role: 'user', content })),
      post()
    ),
    regenerate(messageId?: string) {
      if (messageId) client.setMessages(upTo(messageId))
      return post({ forwardedProps: { regenerate: true } })
    },
    answer: ({ id }: PendingRequest, payload: unknown) =>
      post({ resume: [{ interruptId: id, status: 'resolved', payload }] }),
    approve: (interruptId: string, editedArgs?: object) =>
      post({ resume: [{ interruptId, status: 'resolved', payload: { approved: true, editedArgs } }] }),
  }
}

function fromJson(text: string): unknown {
  return /^[{[]|^null$/.test(text) ? JSON.parse(text) : text
}

/** Each handler with its real client, behind one set of user actions. */
export const protocols = [
  { name: 'useChat', create: uiMessageHandler, open: openChat },
  { name: 'AG-UI', create: aguiHandler, open: openAgent },
]

/** Messages without `createdAt`, which a client does not have for its own, and has only roughly for a live answer. */
export function timeless(messages: any[]): any[] {
  return messages.map(({ metadata: { createdAt: _, ...metadata } = {}, ...message }) => ({ ...message, metadata }))
}
