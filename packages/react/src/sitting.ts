/** Stands for who is signed in. It is `null` for a handler that has no `caller`, and `undefined` until that has answered. */
export type SenderTag = string | null | undefined

/**
 * The time for which a page shows one chat or another of a handler, without a break. Its chats have one user, so one that
 * is opened with no connection knows who writes. After a break somebody else may have signed in.
 */
export interface Sitting {
  senderTag: SenderTag
  openChats: number
}

const sittings = new Map<string, Sitting>()

/** Adds a chat to the handler's sitting, which begins if there is none. */
export function joinSitting(api: string): Sitting {
  const sitting = sittings.get(api) ?? { senderTag: undefined, openChats: 0 }
  sittings.set(api, sitting)
  sitting.openChats++
  return sitting
}

/** Takes a chat out of its sitting, which ends unless another chat takes its place in the same render. */
export function leaveSitting(api: string, sitting: Sitting): void {
  queueMicrotask(() => {
    if (--sitting.openChats === 0) endSitting(api, sitting)
  })
}

/**
 * The sitting for a chat whose tab has been hidden. Somebody may sign in from another tab, so one that has not yet learnt
 * who its user is never will.
 */
export function sittingAfterHiding(api: string, sitting: Sitting): Sitting {
  if (sitting.senderTag === undefined) endSitting(api, sitting)
  return sittings.get(api) === sitting ? sitting : joinSitting(api)
}

function endSitting(api: string, sitting: Sitting): void {
  if (sittings.get(api) === sitting) sittings.delete(api)
  // Nobody can now say whose its messages are, so only a handler that has no callers may take them.
  sitting.senderTag ??= null
}
