import { convertFileListToFileUIParts, generateId, isToolUIPart, type ChatRequestOptions, type UIMessage } from 'ai'
import type { Outbox } from './outbox.ts'
import { metadataOf } from './posts.ts'
import type { Settings, ThreadActions } from './types.ts'
import { indexOf, turnIdOf } from './view.ts'

type Requests = Pick<
  ThreadActions,
  'sendMessage' | 'regenerate' | 'stop' | 'addToolOutput' | 'addToolResult' | 'addToolApprovalResponse'
>
type Draft = NonNullable<Parameters<ThreadActions['sendMessage']>[0]> & { text?: string; id?: string }

/** What the user's requests are made from. */
export interface Page {
  settings(): Settings
  /** The messages on show. */
  messages(): UIMessage[]
  outbox: Outbox
  /** Called before each request of the user's. */
  onAct(): void
}

/** Turns what the user does into posts. Each holds only what is new, and is answered with its turn from the start. */
export function createRequests({ settings, messages, outbox, onAct }: Page): Requests {
  /** Files take time to read, and a message without any must not overtake them. */
  let reading: Promise<unknown> | undefined

  function carryOn({ body, headers }: ChatRequestOptions): Promise<void> {
    const hasWork = messages().length > 0 && outbox.posts().every(({ isOver }) => isOver)
    return hasWork ? outbox.add({ headers, body: { ...body, messages: [] } }) : Promise.resolve()
  }

  async function partsOf({ text, files }: Draft): Promise<UIMessage['parts']> {
    const fileParts = Array.isArray(files) ? files : await convertFileListToFileUIParts(files)
    return [...fileParts, ...textParts(text)]
  }

  async function sendMessage(draft?: Draft, options: ChatRequestOptions = {}): Promise<void> {
    onAct()
    if (!draft) return carryOn(options)
    const { messageId, metadata, files, text } = draft
    if (messageId !== undefined && messages()[indexOf(messages(), messageId)]?.role !== 'user') {
      throw new TypeError(`sendMessage(): "messageId" must be the id of one of the user's messages.`)
    }
    let parts = draft.parts ?? textParts(text)
    if (files || reading) {
      const read = Promise.all([draft.parts ?? partsOf(draft), reading])
      const own = (reading = read.catch(() => {}))
      ;[parts] = await read.finally(() => reading === own && (reading = undefined))
    }
    const id = messageId ?? draft.id ?? (settings().generateId ?? generateId)()
    const message: UIMessage = { id, role: 'user', parts, ...(metadata !== undefined && { metadata }) }
    const { body = {}, headers } = options
    if (messageId === undefined) return outbox.addMessage(message, body, headers)
    return outbox.add({ message, replacesId: id, headers, body: { ...body, messageId, messages: [message] } })
  }

  async function regenerate(options: ChatRequestOptions & { messageId?: string } = {}): Promise<void> {
    onAct()
    const { messageId, body, headers } = options
    const from = messageId === undefined ? messages().length - 1 : indexOf(messages(), messageId)
    if (from === -1) throw new TypeError('regenerate(): the thread has no such message.')
    const answer = messages().find(({ role }, index) => index >= from && role === 'assistant')
    if (!answer) return carryOn(options)
    const { id, role } = answer
    const request = { trigger: 'regenerate-message', messageId: id, messages: [{ id, role, parts: [] }] }
    return outbox.add({ replacesId: id, headers, body: { ...body, ...request } })
  }

  /** Names the turn that is to end, so that a Stop which comes late cannot end another. */
  function stop(): Promise<void> {
    onAct()
    const running = messages().findLast(
      (message) => message.role === 'assistant' && metadataOf(message).status === 'running',
    )
    const last = running ?? messages().at(-1)
    if (!last) return Promise.resolve()
    return outbox.add({ body: { threadId: settings().id, cancel: true, messageId: turnIdOf(last) } }, !!running)
  }

  function decide(
    decidedPart: { toolCallId: string; [field: string]: unknown },
    options: ChatRequestOptions = {},
  ): void {
    onAct()
    const body = { ...options.body, messages: [], decidedParts: [{ type: 'tool', ...decidedPart }] }
    void outbox.add({ decidedPart, headers: options.headers, body })
  }

  const addToolOutput: Requests['addToolOutput'] = ({
    toolCallId,
    state = 'output-available',
    output,
    errorText,
    options,
  }) => decide({ toolCallId, state, output, errorText }, options)

  return {
    sendMessage,
    regenerate,
    stop,
    addToolApprovalResponse({ id, approved, reason, options }) {
      const parts = messages().flatMap((message) => message.parts.filter(isToolUIPart))
      const part = parts.find(({ state, approval }) => state === 'approval-requested' && approval.id === id)
      if (!part) return
      const approval = { ...part.approval, approved, reason }
      decide({ toolCallId: part.toolCallId, state: 'approval-responded', approval }, options)
    },
    addToolOutput,
    addToolResult: addToolOutput,
  }
}

function textParts(text: string | undefined): UIMessage['parts'] {
  return text === undefined ? [] : [{ type: 'text', text }]
}
