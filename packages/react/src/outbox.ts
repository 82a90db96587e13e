import type { UIMessage, UIMessageChunk } from 'ai'
import { resolve, type Backoff } from './connection.ts'
import { deliver, isAnothers, metadataOf, type Delivery, type Post } from './posts.ts'
import { forgetUnsent, loadUnsent, saveUnsent, type Unsent } from './saved.ts'
import type { SenderTag } from './sitting.ts'
import type { Settings } from './types.ts'
import { indexOf } from './view.ts'

/** A thread's posts, from when the user acts until the followed thread shows what came of them. */
export interface Outbox {
  posts(): Post[]
  /** Settles when the post is over. Each starts once the one before it is accepted, unless it is urgent. */
  add(post: Post, isUrgent?: boolean): Promise<void>
  /** Adds a new message, which is kept in storage until the server has it. */
  addMessage(message: UIMessage, fields: object, headers?: HeadersInit): Promise<void>
  /** Adds a message that was kept in storage, unless it is here already. */
  restore(unsent: Unsent): void
  /** Names the writer of the posts that were made before the server had said who that is. */
  sign(senderTag: SenderTag): void
  /** Gives up on learning who wrote those posts. A handler that has callers refuses them, and the page is told. */
  disown(): void
  /** Takes a post back, as far as the server does not have it. */
  discard(post: Post): void
  /** Lets go of the posts that the thread's messages have caught up with. */
  catchUp(isReset?: boolean): void
  /** Closes the streams of the posts that the server has. Their turns go on. */
  hangUp(): void
}

/** What an outbox belongs to. */
export interface Owner {
  settings(): Settings
  backoff: Backoff
  /** The thread's messages, as the server last gave them. */
  stored(): UIMessage[]
  /** The ids of the messages that wait for their turn. */
  queued(): string[]
  /** Who is signed in, as far as the page knows. */
  senderTag(): SenderTag
  /** Whether a page shows the thread, and so can tell its user of a refusal. */
  isOpen(): boolean
  onChunk(chunk: UIMessageChunk): void
  onChange(): void
  onOver(post: Post, delivery: Delivery): void
}

interface Progress {
  controller: AbortController
  /** The thread's messages when the post was made. */
  storedBefore: UIMessage[]
  /** Whether the thread has had the post's answer, which it may since have lost to an edit. */
  wasSeen?: boolean
  /** Lets the next post start. Does nothing the second time. */
  release(): void
}

/** The new messages that this page is sending, in any thread. */
export const sendingIds: Set<string> = new Set()

let lastOrder = 0

/** Whether a post has a new message that the server lacks. */
export function isUnsent({ message, replacesId, isAccepted }: Post): boolean {
  return !!message && replacesId === undefined && !isAccepted
}

/** Makes the outbox of one thread. */
export function createOutbox(owner: Owner): Outbox {
  const posts = new Map<Post, Progress>()
  let lastReleased: Promise<unknown> = Promise.resolve()

  async function add(post: Post, isUrgent: boolean = false, fields?: Promise<object>): Promise<void> {
    const { message } = post
    const previous = isUrgent ? undefined : lastReleased
    const progress: Progress = { controller: new AbortController(), storedBefore: owner.stored(), release() {} }
    const released = new Promise<void>((release) => (progress.release = release))
    if (!isUrgent) lastReleased = Promise.all([previous, released])
    // A blocked message was never stored, so it is shown only until the user goes on.
    for (const each of posts.keys()) if (metadataOf(each.answer).reason === 'blocked') posts.delete(each)
    post.hasWaited ||= [...posts.keys()].some(({ isAccepted, isOver }) => !isAccepted && !isOver)
    post.senderTag ??= owner.senderTag()
    posts.set(post, progress)
    if (message) sendingIds.add(message.id)
    owner.onChange()

    let delivery: Delivery
    try {
      post.body = { ...(await (fields ?? resolve(owner.settings().body))), ...post.body }
      await previous
      delivery = await deliver(post, { ...owner, orphanIds, onChange: () => changed(post) }, progress.controller.signal)
    } catch (error) {
      delivery = { refusal: error as Error }
    }
    post.isOver = true
    progress.release()
    if (message) sendingIds.delete(message.id)
    // Refused while its thread was not on show, a message is kept, so that its user can be told later.
    // Another user's is kept until they are back.
    const isTold = owner.isOpen() && !isAnothers(post, delivery)
    if (message && (post.isAccepted || isTold)) forgetUnsent(owner.settings(), message.id)
    if (!post.answer) posts.delete(post)
    catchUp()
    owner.onOver(post, delivery)
  }

  function orphanIds(): string[] {
    const awaited = [...posts.keys()].flatMap(({ message, isOver }) => (message && !isOver ? message.id : []))
    return owner.queued().filter((id) => !awaited.includes(id))
  }

  function sign(senderTag: SenderTag): void {
    const unsigned = [...posts.keys()].filter((post) => post.senderTag === undefined)
    for (const post of unsigned) post.senderTag = senderTag
    if (unsigned.length === 0) return
    for (const unsent of loadUnsent(owner.settings())) {
      const isOwn = unsigned.some(({ message }) => message?.id === unsent.message.id)
      if (isOwn) saveUnsent(owner.settings(), { ...unsent, senderTag })
    }
  }

  function disown(): void {
    for (const post of posts.keys()) {
      if (post.senderTag === undefined) Object.assign(post, { senderTag: null, isDisowned: true })
    }
  }

  function changed(post: Post): void {
    if (post.isAccepted && !post.isOver) accept(post)
    owner.onChange()
  }

  const accepted = new WeakSet<Post>()

  function accept(post: Post): void {
    if (accepted.has(post)) return
    accepted.add(post)
    Object.assign(post, { isAccepted: true, isRetrying: false })
    if (post.message) forgetUnsent(owner.settings(), post.message.id)
    posts.get(post)?.release()
    if (!owner.isOpen()) posts.get(post)?.controller.abort()
  }

  function addMessage(message: UIMessage, own: object, headers?: HeadersInit): Promise<void> {
    const settings = owner.settings()
    lastOrder = Math.max(Date.now(), lastOrder + 1)
    const unsent = { threadId: settings.id, message, order: lastOrder, senderTag: owner.senderTag() }
    const fields = resolve(settings.body).then((common) => {
      saveUnsent(settings, { ...unsent, fields: { ...common, ...own } })
      return { ...common, ...own }
    })
    return add({ message, headers, body: { messages: [message] } }, false, fields)
  }

  function restore({ message, fields, senderTag }: Unsent): void {
    if ([...posts.keys()].some((post) => post.message?.id === message.id)) return
    void add({ message, senderTag, hasWaited: true, body: { messages: [message] } }, false, Promise.resolve(fields))
  }

  function discard(post: Post): void {
    if (post.message) forgetUnsent(owner.settings(), post.message.id)
    posts.get(post)?.controller.abort()
    posts.delete(post)
    owner.backoff.hurry()
  }

  function catchUp(isReset: boolean = false): void {
    const stored = owner.stored()
    let isLaterShown = false
    for (const [post, progress] of [...posts].reverse()) {
      if (isUnsent(post) && indexOf(stored, post.message?.id) !== -1) accept(post)
      const copy = stored[indexOf(stored, post.answer?.id)]
      progress.wasSeen ||= !!copy
      if (!post.isOver || metadataOf(post.answer).reason === 'blocked') continue
      const isShown = copy ? hasCaughtUp(copy, post, progress) : progress.wasSeen || isReset
      isLaterShown ||= isShown
      if (isLaterShown) posts.delete(post)
    }
  }

  function hangUp(): void {
    for (const [post, { controller }] of posts) if (post.isAccepted) controller.abort()
  }

  return { posts: () => [...posts.keys()], add, addMessage, restore, sign, disown, discard, catchUp, hangUp }
}

/** Whether the thread's copy of an answer is as new as a post's. One that was cut off is behind whatever comes next. */
function hasCaughtUp(copy: UIMessage, { answer }: Post, { storedBefore }: Progress): boolean {
  if (storedBefore.includes(copy)) return false
  return metadataOf(copy).status !== 'running' || metadataOf(answer).status === 'running'
}
