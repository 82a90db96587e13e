import { getToolName, isToolUIPart, type ChatStatus, type UIMessage } from 'ai'
import { createRequests } from './actions.ts'
import { createBackoff, request } from './connection.ts'
import { follow, mergeFrame, type Frame, type Stored } from './follow.ts'
import { createOutbox, isUnsent, sendingIds } from './outbox.ts'
import { isAnothers, metadataOf, type Delivery, type Post } from './posts.ts'
import { forgetUnsent, loadTabState, loadUnsent, saveTabState, type TabState, type Unsent } from './saved.ts'
import { joinSitting, leaveSitting, sittingAfterHiding, type SenderTag, type Sitting } from './sitting.ts'
import type { Settings, ThreadActions, ThreadSnapshot } from './types.ts'
import { answerIdOf, indexOf, originOf, withPosts } from './view.ts'

/** One thread on one page. It does nothing until it is opened, and goes on sending what is unsent once it is closed. */
export interface Session {
  actions: ThreadActions
  configure(settings: Settings): void
  /** Gives the function that closes it. */
  open(): () => void
  restore(unsent: Unsent): void
  subscribe(listener: () => void): () => void
  snapshot(): ThreadSnapshot
}

/** What has gone wrong. Each kind ends in its own way. */
interface Errors {
  /** Of the user's last request, until they make another. */
  refusal?: { error: Error; message: UIMessage | undefined } | undefined
  /** Of the last turn, until it is carried on. */
  turn?: Error | undefined
  /** Of following the thread, until that works. */
  follow?: Error | undefined
}

/** Makes the session of a thread. */
export function createSession(initial: Settings): Session {
  let current = initial
  let stored: Stored | undefined
  let errors: Errors = {}
  let isOpen = false
  let sitting: Sitting = { senderTag: undefined, openChats: 0 }
  let isUnreachable = false
  /** Whether the messages in storage have yet to be looked at, which waits for the server to say who is signed in. */
  let mustRestore = false
  /** Whether the thread has work that nobody is doing, and that this page has not yet asked for. */
  let isDue = false
  let following: AbortController | undefined
  let loadingOlder: Promise<void> | undefined
  let tab: TabState = { answerIds: [], toolCallIds: [] }
  let snapshot: ThreadSnapshot | undefined
  let throttling: ReturnType<typeof setTimeout> | undefined
  const listeners = new Set<() => void>()

  const settings = (): Settings => current
  const storedMessages = (): UIMessage[] => stored?.messages ?? initial.messages ?? []
  const messages = (): UIMessage[] => withPosts(storedMessages(), outbox.posts())
  const backoff = createBackoff()
  const outbox = createOutbox({
    settings,
    backoff,
    stored: storedMessages,
    queued: () => stored?.queued ?? [],
    senderTag: () => sitting.senderTag,
    isOpen: () => isOpen,
    onChunk: (chunk) => chunk.type.startsWith('data-') && callApp(() => current.onData?.(chunk as never)),
    onChange,
    onOver,
  })

  /** The app's callbacks run apart from the session's work, which a throw from them must not cut short. */
  function callApp(callback: () => unknown): void {
    if (isOpen) queueMicrotask(callback)
  }

  function onChange(): void {
    for (const post of outbox.posts()) noteOwnAnswer(post)
    if (!current.throttle) return notify()
    throttling ??= setTimeout(notify, current.throttle)
  }

  function notify(): void {
    throttling = snapshot = undefined
    for (const listener of listeners) listener()
  }

  function onOver(post: Post, delivery: Delivery): void {
    // Another user's message is neither shown nor an error.
    if (post.message && isAnothers(post, delivery)) return moveOn()
    const { refusal, turnError } = delivery
    const { answer, message } = post
    const { status, reason } = metadataOf(answer)
    const error = refusal ?? turnError
    if (refusal) errors.refusal = { error: refusal, message }
    if (turnError) errors.turn = turnError
    if (error) callApp(() => current.onError?.(error))
    if (answer) {
      const ending = { isAbort: reason === 'cancelled', isDisconnect: status === 'running', isError: !!error }
      callApp(() => current.onFinish?.({ message: answer, messages: messages(), ...ending }))
    }
    // A hidden tab does not follow its thread, and must still finish the turn that it began.
    isDue ||= reason === 'deadline'
    noteOwnAnswer(post)
    moveOn()
  }

  function onFrame(frame: Frame): void {
    const isNewError = frame.error?.code !== stored?.error?.code
    stored = mergeFrame(stored, frame)
    isDue = !!frame.isDue
    isUnreachable = false
    errors.follow = undefined
    // After a crash the turn is carried on at once, and an abort is no failure.
    const hasFailed = frame.error && !['crashed', 'aborted'].includes(frame.error.code)
    if (!hasFailed) errors.turn = undefined
    else if (isNewError) errors.turn ??= new Error(frame.error?.message)
    sitting.senderTag = frame.senderTag ?? null
    outbox.sign(sitting.senderTag)
    if (mustRestore) restoreAll(sitting.senderTag)
    outbox.catchUp(frame.reset)
    moveOn()
    followIfVisible()
  }

  function onFailure(error: unknown, isLasting: boolean): void {
    isUnreachable = !isLasting
    if (mustRestore && isUnreachable) restoreOffline()
    if (isLasting && !errors.follow) callApp(() => current.onError?.(error as Error))
    if (isLasting) errors.follow = error as Error
    onChange()
  }

  /** Does what the thread waits for this page to do. */
  function moveOn(): void {
    onChange()
    if (!isOpen) return
    runClientTools()
    if (!isDue || outbox.posts().some(({ isOver }) => !isOver)) return
    isDue = false
    void outbox.add({ body: { messages: [] } })
  }

  function noteOwnAnswer({ answer, message, replacesId }: Post): void {
    // A message that waits for its turn may be answered only after a reload.
    if (message && replacesId === undefined) claim(answerIdOf(message))
    if (answer && (message || replacesId !== undefined)) claim(answer.id)
  }

  function claim(answerId: string): void {
    if (tab.answerIds.includes(answerId)) return
    tab.answerIds.push(answerId)
    saveTabState(current, tab)
  }

  function runClientTools(): void {
    const shown = messages()
    for (const message of shown) {
      const { clientCalls } = metadataOf(message)
      if (!clientCalls || !tab.answerIds.includes(originOf(message, shown).id)) continue
      for (const part of message.parts.filter(isToolUIPart)) {
        const { toolCallId, state, input } = part
        if (state !== 'input-available' || !clientCalls.includes(toolCallId)) continue
        if (tab.toolCallIds.includes(toolCallId)) continue
        tab.toolCallIds.push(toolCallId)
        saveTabState(current, tab)
        callApp(() => current.onToolCall?.({ toolCall: { toolCallId, toolName: getToolName(part), input } }))
      }
    }
  }

  /** A browser has few connections for each host, so a hidden tab gives its own up once it has the history. */
  function followIfVisible(): void {
    const isWanted = isOpen && (!stored || globalThis.document?.visibilityState !== 'hidden')
    if (!isWanted) return stopFollowing()
    if (following) return
    const own = (following = new AbortController())
    void follow({ settings, backoff, onFrame, onFailure }, own.signal).then(() => following === own && stopFollowing())
  }

  function onVisibilityChange(): void {
    if (globalThis.document.visibilityState === 'hidden') {
      sitting = sittingAfterHiding(current.api, sitting)
      outbox.disown()
    }
    followIfVisible()
  }

  function stopFollowing(): void {
    if (!following) return
    following.abort()
    following = undefined
    isUnreachable = false
    backoff.hurry()
  }

  function open(): () => void {
    isOpen = true
    sitting = joinSitting(current.api)
    if (tab.answerIds.length === 0) tab = loadTabState(current)
    mustRestore = true
    followIfVisible()
    globalThis.document?.addEventListener('visibilitychange', onVisibilityChange)
    return () => {
      isOpen = false
      leaveSitting(current.api, sitting)
      globalThis.document?.removeEventListener('visibilitychange', onVisibilityChange)
      stopFollowing()
      outbox.hangUp()
    }
  }

  /** Until the server says who is signed in, only the messages that cannot be another user's are shown. */
  function restoreOffline(): void {
    for (const unsent of loadUnsent(current)) {
      const isOwn = unsent.senderTag === (sitting.senderTag ?? null)
      if (isOwn && unsent.threadId === current.id) outbox.restore(unsent)
    }
  }

  /** Other threads' messages are sent too: one that began a new chat is in no list from which to open that again. */
  function restoreAll(senderTag: SenderTag): void {
    mustRestore = false
    const sessions = new Map<string, Pick<Session, 'restore'>>([[current.id, outbox]])
    for (const unsent of loadUnsent(current)) {
      const { threadId: id, message } = unsent
      if ((unsent.senderTag ?? null) !== senderTag) {
        // Another user's is kept until they are back. One whose writer is unknown can never be sent.
        if (!unsent.senderTag && !sendingIds.has(message.id)) forgetUnsent(current, message.id)
        continue
      }
      if (id !== current.id && sendingIds.has(message.id)) continue
      const session = sessions.get(id) ?? createSession({ ...current, id, messages: [] })
      sessions.set(id, session)
      session.restore(unsent)
    }
  }

  async function readOlder(before: string): Promise<void> {
    try {
      const page: Frame = await (await request(current, { query: { threadId: current.id, before } })).json()
      if (stored?.before !== before) return
      const older = page.messages.filter(({ id }) => indexOf(storedMessages(), id) === -1)
      stored = { ...stored, messages: [...older, ...stored.messages], before: page.before }
      onChange()
    } catch (error) {
      onOver({ body: {} }, { refusal: error as Error })
    }
  }

  function setMessages(change: UIMessage[] | ((messages: UIMessage[]) => UIMessage[])): void {
    const next = typeof change === 'function' ? change(messages()) : change
    const unsent = outbox.posts().filter(isUnsent)
    for (const post of unsent) if (indexOf(next, post.message?.id) === -1) outbox.discard(post)
    const kept = next.filter(({ id }) => !unsent.some(({ message }) => message?.id === id))
    stored &&= { ...stored, messages: kept }
    outbox.catchUp(true)
    onChange()
  }

  /** Forgets what went wrong, and tries again at once whatever waits to be tried. */
  function reconnect(): void {
    errors = {}
    backoff.hurry()
    followIfVisible()
    onChange()
  }

  function takeSnapshot(): ThreadSnapshot {
    const shown = messages()
    const posts = outbox.posts()
    const error = errors.refusal?.error ?? errors.turn ?? errors.follow
    return {
      messages: shown,
      status: statusOf(shown, posts, error),
      error,
      refused: errors.refusal?.message,
      isLoading: !stored && !errors.follow,
      isOffline: isUnreachable || posts.some(({ isRetrying, isOver }) => isRetrying && !isOver),
      hasOlder: stored?.before !== undefined,
      unsent: posts.filter(isUnsent).flatMap(({ message }) => message?.id ?? []),
      queued: stored?.queued ?? [],
    }
  }

  return {
    actions: {
      ...createRequests({ settings, messages, outbox, onAct: reconnect }),
      resumeStream: async () => reconnect(),
      async loadOlder() {
        if (stored?.before === undefined) return
        await (loadingOlder ??= readOlder(stored.before).finally(() => (loadingOlder = undefined)))
      },
      setMessages,
      clearError: reconnect,
    },
    configure: (next) => void (current = next),
    open,
    restore: outbox.restore,
    subscribe(listener) {
      listeners.add(listener)
      return () => listeners.delete(listener)
    },
    snapshot: () => (snapshot ??= takeSnapshot()),
  }
}

function statusOf(messages: UIMessage[], posts: Post[], error: Error | undefined): ChatStatus {
  const answer = messages.findLast(({ role }) => role === 'assistant')
  if (metadataOf(answer).status === 'running') return answer?.parts.length ? 'streaming' : 'submitted'
  if (posts.some(({ isOver }) => !isOver)) return 'submitted'
  return error ? 'error' : 'ready'
}
