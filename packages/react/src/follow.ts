import { APICallError, type UIMessage } from 'ai'
import { mayPass, readEvents, request, type Backoff } from './connection.ts'
import { metadataOf } from './posts.ts'
import type { Settings } from './types.ts'
import { indexOf, progressOf } from './view.ts'

/** An event of the follow route, or a page of history. */
export interface Frame {
  status: string
  error?: { code: string; message: string; retryable: boolean }
  isDue?: boolean
  queued?: string[]
  before?: string
  /** Stands for who is signed in, if the handler has `caller`. */
  senderTag?: string
  messages: UIMessage[]
  removed?: string[]
  reset?: boolean
}

/** What the server has said of a thread, with all of its messages that have been loaded. */
export type Stored = Omit<Frame, 'removed' | 'reset'>

/** Brings a thread up to date with a frame. */
export function mergeFrame(stored: Stored | undefined, { removed = [], reset, ...frame }: Frame): Stored {
  const held = stored?.messages ?? []
  if (reset) {
    // Older pages stay if the new one still follows on from them.
    const older = Math.max(
      0,
      held.findIndex(({ id }) => id === frame.messages[0]?.id),
    )
    return {
      ...frame,
      messages: [...held.slice(0, older), ...frame.messages.map((message) => withWordsSoFar(message, held))],
      before: (older ? stored : frame)?.before,
    }
  }
  const byId = new Map(held.map((message) => [message.id, message]))
  for (const id of removed) byId.delete(id)
  for (const message of frame.messages) byId.set(message.id, message)
  return { ...frame, messages: [...byId.values()], before: stored?.before }
}

/** A connection's first frame has only what is stored of a running answer. Until its words follow, those shown stay. */
function withWordsSoFar(message: UIMessage, held: UIMessage[]): UIMessage {
  const shown = metadataOf(message).status === 'running' ? held[indexOf(held, message.id)] : undefined
  return shown && metadataOf(shown).status === 'running' && progressOf(shown) > progressOf(message) ? shown : message
}

/** What hears of a followed thread. */
export interface Follower {
  settings(): Settings
  backoff: Backoff
  onFrame(frame: Frame): void
  /** `isLasting` tells an answer of the server's from a failure to reach it. */
  onFailure(error: unknown, isLasting: boolean): void
}

/** Follows a thread, connecting again whenever the stream ends, until the signal aborts or the server refuses. */
export async function follow({ settings, backoff, onFrame, onFailure }: Follower, signal: AbortSignal): Promise<void> {
  for (let failures = 0; !signal.aborted; failures++) {
    try {
      const response = await request(settings(), { query: { threadId: settings().id, follow: '' }, signal })
      await readEvents(response, signal, (frame) => {
        failures = 0
        if (!signal.aborted) onFrame(frame)
      })
    } catch (error) {
      if (signal.aborted) return
      onFailure(error, !mayPass(error))
      if (APICallError.isInstance(error) && !mayPass(error) && !error.isRetryable) return
    }
    if (!signal.aborted) await backoff.wait(failures)
  }
}
