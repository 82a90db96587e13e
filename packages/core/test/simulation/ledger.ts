import type { Decision, Entry, Item, ThreadSummary, ToolResultItem } from 'pawl'
import type { Release, Traits } from './release.ts'
import type { Process } from './world.ts'

/** What has really happened, kept apart from the core: entries as the store took them, and tools as they ran. */
export interface Ledger {
  /** As JSON copies. */
  entries: Entry[]
  lease?: { holder: Process; until: number }
  /** Who holds the lease, or last did. */
  lastHolder?: Process
  turns: Map<string, StoredTurn>
  lastTurn?: StoredTurn
  /** By the `turnId` that each came with. One that is withdrawn is taken out. */
  messages: Map<string, StoredMessage>
  /** The text of each message that has begun or joined a turn. A page may send several at once. */
  texts: Set<string>
  /** Which agent's guard has seen which text. */
  screened: Set<string>
  appends: StoredAppend[]
  /** The text of each stored response, which names its conversation and step. */
  responses: Set<string>
  calls: Map<string, StoredCall>
  requests: Map<string, StoredRequest>
  /** By `identity`. */
  attempts: Map<string, Attempt[]>

  /** The first attempt that was given each idempotency key. */
  keys: Map<string, Attempt>
  /** How many messages, steps, requests, decisions and results there are. */
  progress: number
  /** The model has refused a request for what was in it, so the core may leave turns out. */
  poisoned?: boolean
  /** The summariser has been refused, so a summary may not say how far a turn has come. */
  hasGaps?: boolean
  /** How many processes have taken the lease since the last of those. */
  idleLeases: number
}

/** The arguments of an append that the store took, and when it did. */
export interface StoredAppend {
  at: number
  entries: Entry[]
  summary?: ThreadSummary
  time: number
}

/** A request that a model has been sent. */
export interface ModelCall {
  process: Process
  items: readonly Item[]
  depth: number
  /** The name of the root agent that makes it. */
  agent?: string
  /** The text of its response. */
  label: string
  /** It offers a tool that the provider runs. */
  hosted: boolean
}

/** A turn that has begun. */
export interface StoredTurn {
  id: string
  caller?: string
  /** The name of the agent that it was begun with. */
  agent?: string
  regenerates?: boolean
  /** It only stores a message, as a handler does with an earlier one that the thread lacks. */
  recorded?: boolean
  /** How many responses of the root agent it has. */
  steps: number
  ended?: boolean
  rewound?: boolean
  /** When an abort or a lasting error ended its last run, if nobody has taken the lease since. */
  haltedAt?: number
  /** The codes of all such errors. */
  haltedBy?: string[]
  /** A cancel for it is stored. It is `seen` once the holder of the lease has written after that. */
  cancel?: 'sent' | 'seen'
  cancelledAt?: number
}

/** A user's message, or a request to regenerate, which has no text. */
export interface StoredMessage {
  text: string | undefined
  sender: Process
  /** The id of its entry in the inbox, if it came that way. */
  inputId?: string
  /** The position of that entry, and the writer whose turn it asks to join. */
  sentAt?: number
  steers?: string
  /** The turn that it began or joined. Until it has one, it waits in the inbox. */
  turn?: StoredTurn
  repeatedIn?: StoredTurn
  /** Its turn only says that it could not be read. */
  isDropped?: boolean
}

/** A call in a stored response, or one that a durable tool has made. */
export interface StoredCall {
  id: string
  name: string
  ref: number
  turn: StoredTurn
  /** The name of the agent that made it. */
  agent?: string
  /** Its sub-agent has been given its task. */
  hasChild?: boolean
  parent?: StoredCall
  /** When it ends, if it is a sleep. */
  wakeAt?: number
  /** The calls of its response or its durable tool, itself included. */
  siblings: StoredCall[]
  cutShort: boolean
  /** Who stored a start for it and has not taken it back. */
  starters: Process[]
  approval?: StoredRequest
  answer?: StoredRequest
  result?: ToolResultItem
  /** The positions of that result in the log, and of its last delivery from the background. */
  settledAt?: number
  deliveredAt?: number
  background?: boolean

  /** The turns in which its result was given to the agent, if it went to the background. */
  deliveredIn: StoredTurn[]
}

/** A stored request to a person. */
export interface StoredRequest {
  kind: 'approval' | 'answer'
  call: StoredCall
  input: unknown
  expiresAt?: number
  /** The first that was stored. */
  decision?: Decision
  decidedBy?: Process
  /** The turn that acted on the decision. */
  decidedIn?: StoredTurn
  /** Set while that decision waits in the inbox. */
  sent?: { inputId: string; at: number }
}

/** One entry into a tool's `execute`. */
export interface Attempt {
  identity: string
  process: Process
  traits: Traits
  path: string
  key: string
  signal: AbortSignal
  /** It began with no stored start, as only a `readOnly` call may. */
  early: boolean
  endedAt?: number
  /** It returned before it was told to stop, or in the time that a cancel leaves it. */
  succeeded?: boolean
  /** What it returned is too large to store. */
  oversized?: boolean
}

/** The ledger of an empty thread. */
export function emptyLedger(): Ledger {
  return {
    entries: [],
    appends: [],
    texts: new Set(),
    screened: new Set(),
    turns: new Map(),
    messages: new Map(),
    responses: new Set(),
    calls: new Map(),
    requests: new Map(),
    attempts: new Map(),

    keys: new Map(),
    progress: 0,
    idleLeases: 0,
  }
}

/** Tells calls apart. The id is not enough: that of a response which was never stored can be given out again. */
export function identity({ id, ref }: { id: string; ref: number }): string {
  return `${id}#${ref}`
}

/** The times that a call's tool has been entered. */
export function attemptsAt(ledger: Ledger, call: { id: string; ref: number }): Attempt[] {
  return ledger.attempts.get(identity(call)) ?? []
}

/** An entry of any type. */
export type AnyEntry = Entry & Record<string, any>

/** The call of the root agent that a call belongs to. */
export function topOf(call: StoredCall): StoredCall {
  return call.parent ? topOf(call.parent) : call
}

/** The call of the sub-agent that made a call, directly or through a durable tool. */
export function subAgentOf({ parent }: StoredCall): StoredCall | undefined {
  return parent?.name === 'flow' ? subAgentOf(parent) : parent
}

/** The name of the agent that was last handed the conversation. */
export function inChargeOf({ calls }: Ledger): string {
  const handoffs = [...calls.values()].filter((call) => ['front', 'back'].includes(call.name) && call.result?.ok)
  // One from the background takes effect when its result is delivered.
  const standing = handoffs.filter(({ turn, background, deliveredIn }) =>
    (background ? deliveredIn : [turn]).some(({ rewound }) => !rewound),
  )
  const placeOf = ({ deliveredAt, settledAt }: StoredCall) => deliveredAt ?? settledAt!
  return standing.sort((a, b) => placeOf(a) - placeOf(b)).at(-1)?.name ?? 'front'
}

/** Whether the last turn is unfinished, and was begun under another name than this release's agent has. */
export function isOrphaned({ lastTurn }: Ledger, { name }: Release): boolean {
  return !!lastTurn && !lastTurn.ended && lastTurn.agent !== name
}

/** Whether a call has no result, and is not about to be closed by a cancel. */
export function isOpen(call: StoredCall): boolean {
  return !call.result && (!call.turn.cancel || !!topOf(call).background)
}

/** The requests that nobody has decided, by id. */
export function openRequests({ requests }: Ledger): [string, StoredRequest][] {
  return [...requests].filter(([, { decision, call }]) => !decision && isOpen(call))
}

/** The ids of the messages that wait in the inbox. */
export function waitingMessages({ messages }: Ledger): string[] {
  return [...messages].flatMap(([turnId, { turn }]) => (turn ? [] : turnId))
}
