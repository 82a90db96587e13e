import type { UIMessage } from 'ai'
import type { SenderTag } from './sitting.ts'
import type { Settings } from './types.ts'

/** A message that the server does not have yet, as the browser keeps it. */
export interface Unsent {
  threadId: string
  message: UIMessage
  /** The app's own fields for the body of its POST. Headers are not kept, as they may hold a token. */
  fields: object
  order: number
  /** Who wrote it, if the server had said. A browser may have several users. */
  senderTag?: SenderTag
}

/** What one tab knows of the client tools' calls in a thread. */
export interface TabState {
  /** The answers whose turns it began, latest last. */
  answerIds: string[]
  /** The calls that it has run. */
  toolCallIds: string[]
}

const maxRemembered = 50

/** Storage may be forbidden or full. The page then works all the same, but for remembering through a reload. */
function attempt<Value>(work: () => Value): Value | undefined {
  try {
    return work()
  } catch {
    return undefined
  }
}

function storageOf({ storage = globalThis.localStorage }: Settings): Storage | undefined {
  return storage || undefined
}

// Each message has a key of its own, so that two tabs never write over each other's.
function prefixOf({ api }: Settings): string {
  return `pawl:unsent:${JSON.stringify(api)}:`
}

/** Keeps a message until `forgetUnsent`. */
export function saveUnsent(settings: Settings, unsent: Unsent): void {
  attempt(() => storageOf(settings)?.setItem(prefixOf(settings) + unsent.message.id, JSON.stringify(unsent)))
}

/** Forgets a message, once the server has it or has refused it. */
export function forgetUnsent(settings: Settings, messageId: string): void {
  attempt(() => storageOf(settings)?.removeItem(prefixOf(settings) + messageId))
}

/** The unsent messages of all the handler's threads, oldest first. */
export function loadUnsent(settings: Settings): Unsent[] {
  const storage = attempt(() => storageOf(settings))
  const keys = Array.from({ length: storage?.length ?? 0 }, (_, index) => storage?.key(index) ?? '')
  return keys
    .filter((key) => key.startsWith(prefixOf(settings)))
    .flatMap((key) => attempt((): Unsent => JSON.parse(storage?.getItem(key) ?? '')) ?? [])
    .sort((a, b) => a.order - b.order)
}

function tabKeyOf({ api, id }: Settings): string {
  return `pawl:tab:${JSON.stringify([api, id])}`
}

/** What this tab knew before it was reloaded. */
export function loadTabState(settings: Settings): TabState {
  const saved = attempt((): TabState => JSON.parse(sessionStorage.getItem(tabKeyOf(settings)) ?? ''))
  return saved ?? { answerIds: [], toolCallIds: [] }
}

/** Keeps the latest of what this tab knows. */
export function saveTabState(settings: Settings, { answerIds, toolCallIds }: TabState): void {
  const latest = { answerIds: answerIds.slice(-maxRemembered), toolCallIds: toolCallIds.slice(-maxRemembered) }
  attempt(() => sessionStorage.setItem(tabKeyOf(settings), JSON.stringify(latest)))
}
