import { APICallError, readUIMessageStream, type UIMessage, type UIMessageChunk } from 'ai'
import { isPassing, mayPass, readEvents, request, type Backoff } from './connection.ts'
import type { SenderTag } from './sitting.ts'
import type { Settings, ThreadMetadata } from './types.ts'

/** Something that the page asks of the server, and what it shows of that until the followed thread does. */
export interface Post {
  body: object
  headers?: HeadersInit | undefined
  /** The user's message, new or edited. */
  message?: UIMessage | undefined
  /** The message that goes, with all after it, for an edit or another answer. */
  replacesId?: string | undefined
  /** The fields that a decision gives to its tool part. */
  decidedPart?: { toolCallId: string }
  /** Who made it. Once it has waited, the server is told, and refuses it if another user has signed in. */
  senderTag?: SenderTag
  /** Whether it was made on this page, by somebody whom the page can no longer name. */
  isDisowned?: boolean
  hasWaited?: boolean
  /** The turn's message, as far as this request has streamed it. */
  answer?: UIMessage
  /** Whether the server has it, so that it need not be sent again. */
  isAccepted?: boolean
  /** Whether its last try failed. */
  isRetrying?: boolean
  isOver?: boolean
}

/** What hears of a post on its way. */
export interface Sender {
  settings(): Settings
  backoff: Backoff
  senderTag(): SenderTag
  onChunk(chunk: UIMessageChunk): void
  onChange(): void
  /** The ids of the queued messages that this page has no request for. */
  orphanIds(): string[]
}

/** How a post ended: with the error that refused it, or that of its turn. */
export interface Delivery {
  refusal?: Error
  turnError?: Error
}

/** What a stream has said of the error that ended it. */
interface Failure {
  error?: Error
  code?: string
  retryable?: boolean
}

/** A server's error may be a fault of this very message, which must not hold up those behind it for ever. */
const maxServerErrors = 3

/** What the handler has put in a message's `metadata`. */
export function metadataOf(message: UIMessage | undefined): ThreadMetadata {
  return Object(message?.metadata)
}

/** Whether a post was refused because its writer is not who is signed in now. */
export function isAnothers({ isDisowned }: Post, { refusal }: Delivery): boolean {
  return !isDisowned && APICallError.isInstance(refusal) && Object(refusal.data).code === 'wrong_sender'
}

/** Sends a post until the server accepts or refuses it, and streams its turn. After a cut, following gives the rest. */
export async function deliver(post: Post, sender: Sender, signal: AbortSignal): Promise<Delivery> {
  let serverErrors = 0
  for (let failures = 0; !post.isAccepted && !signal.aborted; failures++) {
    try {
      const { id } = sender.settings()
      const orphanIds = post.message ? sender.orphanIds() : []
      if (post.senderTag === undefined) post.senderTag = sender.senderTag()
      const body = {
        ...post.body,
        ...((post.hasWaited || failures > 0) && { senderTag: post.senderTag }),
        ...(orphanIds.length > 0 && { afterMessageIds: orphanIds }),
        id,
        detach: true,
      }
      const response = await request(sender.settings(), { body, headers: post.headers, signal })
      post.isRetrying = false
      if ('cancel' in body) return {}
      const { error, ...about } = await streamTurn(response, post, sender, signal)
      // A message that has waited long has been given its status already, so its refusal comes in the stream.
      if (error && !post.isAccepted && !isPassing(about)) return { refusal: error }
      if (error && post.answer && about.code !== 'thread_busy') return { turnError: error }
    } catch (error) {
      const isServerError = APICallError.isInstance(error) && error.statusCode === 500
      const triesAgain = mayPass(error) || (isServerError && ++serverErrors < maxServerErrors)
      if (!triesAgain && !post.isAccepted) return { refusal: error as Error }
    }
    if (post.isAccepted || signal.aborted) break
    post.isRetrying = true
    sender.onChange()
    await sender.backoff.wait(failures)
  }
  return {}
}

async function streamTurn(
  response: Response,
  post: Post,
  { onChunk, onChange }: Sender,
  signal: AbortSignal,
): Promise<Failure> {
  const failure: Failure = {}
  let chunks!: ReadableStreamDefaultController<UIMessageChunk>
  const stream = new ReadableStream<UIMessageChunk>({ start: (controller) => void (chunks = controller) })

  function take(chunk: UIMessageChunk): void {
    if (chunk.type === 'start') post.isAccepted = true
    if (chunk.type === 'message-metadata') {
      const { reason: code, retryable } = Object(chunk.messageMetadata)
      Object.assign(failure, { code, retryable })
    }
    if (chunk.type === 'error') return void (failure.error = new Error(chunk.errorText))
    if (post.isAccepted) chunks.enqueue(chunk)
    onChunk(chunk)
  }

  async function assemble(): Promise<void> {
    for await (const answer of readUIMessageStream({ stream })) {
      if (!answer.id) continue
      post.answer = answer
      onChange()
    }
  }

  const assembling = assemble()
  try {
    await readEvents(response, signal, take)
  } finally {
    chunks.close()
    await assembling
  }
  return failure
}
