import type { Decision } from '../../define/contracts/input.ts'
import type { Item, ToolCallItem, ToolResultItem } from '../../define/contracts/items.ts'
import type { Json } from '../../define/contracts/json.ts'
import type { Warning } from '../../define/contracts/result.ts'
import type { FinishReason } from '../../define/contracts/runner.ts'
import type { Message } from '../../define/contracts/sort-input.ts'
import type { StatePatch } from '../../define/contracts/state.ts'
import type { Usage, UsageByModel } from '../../define/contracts/usage.ts'
import type { Fact, StoredError } from './entries.ts'

// The state is a tree of plain data: a turn holds a frame, a frame holds steps, a step holds calls, and a call may hold
// a frame again. Whatever points up or across the tree is an id. Only the fold changes any of it.

/** All that a thread's entries amount to. */
export interface ThreadState {
  /** How many entries have been folded. */
  length: number
  /** Who wrote the last of them. */
  lastWriter?: string | undefined
  lease?: { writer: string; until: number } | undefined
  /** When the last lease was given up. */
  releasedAt: number
  /** What has been sent and not yet acted on, oldest first. */
  inbox: readonly QueuedInput[]
  /** The ids of the calls in the background that are open, or whose results are still to be delivered. */
  background: readonly string[]
  /** The total of all turns. */
  usageByModel: UsageByModel
  /** What the root agent remembers from turn to turn. */
  memory: Memory
  /** What each sub-agent with `history: 'keep'` remembers. */
  keptMemories?: Map<string, Memory>
  turns: Map<string, Turn>
  /** The messages that joined a running turn, by the `turnId` that each was sent with. */
  joined?: Map<string, { hostId: string; message: Message }>
  /** The only turn that can be unfinished. */
  lastTurn?: Turn
  /** Every call in the tree, by its id. */
  calls: Map<string, Call>
  /** The ids of those calls, and of the calls in imported history. */
  callIds: Set<string>
  /** The id of the call that made each request, by the request's id. */
  requests: Map<string, string>
  /** The results that equal calls may reuse, by cache key. */
  cache?: Map<string, CachedResult>
  /** Set if the state was read from a checkpoint, and so lacks the turns and calls before that. */
  older?: Older | undefined
  /** Set if it was read from further back than the last checkpoint, as it must be after a `rewind()` past that. */
  hasPassedCheckpoint?: boolean
}

/** A result that equal calls may reuse, with its time and the length of the root agent's history then. */
export interface CachedResult {
  result: ToolResultItem
  at: number
  historyLength: number
}

/** The little that a checkpoint keeps of what lies before it. */
export interface Older {
  /** Its own position, and then that of the checkpoint before it, if that is known. */
  positions: number[]
  /** How many items had been unloaded by then. */
  unloadedCount: number
  /** A short mark for each id of a turn, and of a call, all run together. */
  turnMarks: string
  callMarks: string
}

/** An input in the inbox. */
export interface QueuedInput extends Omit<Fact<'input'>, 'type'> {
  at: number
  /** Whether only a waiting run has sent it, which takes it back if it is aborted. */
  mayBeWithdrawn?: boolean
  /** For a message: how the tries at making a turn of it have gone, if there were any. */
  tries?: (Setbacks & { lastAt: number; error?: StoredError | undefined }) | undefined
}

/** How often a piece of work has been cut short since it last got further. A turn, a background call and a message each have their own. */
export interface Setbacks {
  /** By a deadline. */
  stalls: number
  /** By the death of its run. */
  takeovers: number
  /** By an error. */
  failures: number
  /** Whether its current try has got it any further, so that a deadline is no stall. */
  hasProgressed: boolean
}

/** An agent's conversation and its `setState` values. */
export interface Memory {
  /** Well formed, except that the calls of a step lack their results until all of those have come. */
  history: Item[]
  /** `patchState` changes it in place, unless it has been made inextensible. */
  state: StatePatch
  /** How to take back each change of the state. A copy for each turn would take memory in the square of the thread. */
  undo: { key: string; before?: Json | undefined; length?: number }[]
  /** Stretches of the history for which the model is shown something else. */
  substitutes?: Substitute[] | undefined
  /** What stands for the history before `upTo`. In a state read from a checkpoint, that part is a gap in the array. */
  unloaded?: { upTo: number; items: Item[] } | undefined
  /** How much of the history was in the last request that a model accepted. */
  accepted: number
  /** Whether a model call has failed, or been filtered, since then. */
  hasFailed: boolean
  /** For a kept memory, the id of the last call that used it. */
  usedBy?: string | undefined
}

/** What a model is shown in place of the history from `from` up to, but not including, `to`. */
export interface Substitute {
  from: number
  to: number
  item: Item
  /** Set if the item is a note for what a provider refused. */
  isRefused?: true
}

/** From an input to the final answer, over any number of `run` calls. */
export interface Turn extends Setbacks {
  id: string
  /** As it was given, to tell a retried request from a conflicting one. */
  message: Message
  /** Set if it answers no message, and was begun only so that calls in the background could move. */
  isForBackground?: boolean | undefined
  root: Frame
  /** The name of the agent that `run` was given. */
  agent?: string | undefined
  /** The name of the agent in charge, when the turn began and now. */
  firstInCharge?: string | undefined
  inCharge?: string | undefined
  warnings: Warning[]
  isRewound?: boolean
  /** Set if it lies before the checkpoint, and is here only for its calls in the background. */
  isOlder?: boolean
  /** The turn whose answer this one was begun to replace. */
  replaces?: string | undefined
  /** That answer, which comes back if this turn is rewound. */
  replacedItems?: Item[] | undefined
  /** What listeners had been sent of a response that never ended. */
  partialText?: string | undefined
  /** Whether it was an error that ended that response. */
  hasFailedMidAnswer?: boolean
  end?: { stopped?: string | undefined } | undefined
  /** How its last run let go of it, if that run did not end it. */
  leftBy?: Release | undefined
}

/** How a run let go of an unfinished turn. With neither a deadline nor an error, it waits for a person or a time. */
export type Release = Pick<Fact<'release'>, 'deadline' | 'error'> & { at: number }

/** One agent's part in a turn. */
export interface Frame {
  /** The call that this sub-agent serves. A turn's root frame has none. */
  parentId?: string | undefined
  path: string[]
  /** The stem of its calls' idempotency keys. */
  key: string
  /** All root frames share the thread's. */
  memory: Memory
  /** The length of the history before the frame's input. */
  start: number
  /** Likewise of `memory.undo`. */
  undoAtStart: number
  unloadedAtStart: Memory['unloaded']
  /** Whether the agent has been told something since its last step. */
  owesAnswer: boolean
  /** Whether the model call before the frame began had failed, so that the history may hold what a provider refuses. */
  followsFailure: boolean
  /** The input, as it went into the history. */
  input: Item[]
  /** What the agent produced. A step's results join it, in call order, once all have come. */
  items: Item[]
  /** What it was given between steps, once it had produced `after` items. A message has its `turnId`. */
  interjections?: { after: number; items: Item[]; turnId: string | undefined }[]
  steps: Step[]
  /** Sub-agents included. */
  usage: Usage
  usageByModel: UsageByModel
  /** The memory before this writer's hooks began to change it for the next step. */
  planning?: (BeforeHooks & { writer: string }) | undefined
  /** The index of the step whose answer was sent back as invalid. */
  repairedStep?: number
}

/** The parts of a memory that a step's hooks can change, as `dynamicParams` saw them. */
export type BeforeHooks = Pick<Memory, 'state' | 'unloaded'>

/** One model call and the calls that it asked for. */
export interface Step {
  agent: string | undefined
  /** The agent that takes over once the step has ended. */
  handoff?: string
  items: Item[]
  finishReason: FinishReason
  usage: Usage
  /** The length of the history before the step. */
  start: number
  calls: Call[]
  /** How many of `calls` have no result yet, and are not in the background. */
  open: number
  /** The called tools that came from `dynamicParams` and not from the turn's list, and what the hook saw then. */
  ownTools?: (BeforeHooks & { names: string[]; usage: Usage; itemCount: number }) | undefined
}

/** One tool call. */
export interface Call {
  item: ToolCallItem
  /** The name of the agent that made it. */
  agent: string | undefined
  /** The turn in which the model asked for it. */
  turnId: string
  /** The call that it is beneath, if any. */
  parentId: string | undefined
  path: string[]
  /** Its step's index in its frame. */
  stepIndex: number
  /** Its idempotency key. */
  key: string
  /** What the tool declared at each logged start that may have reached `execute`. */
  starts: { idempotent?: boolean; readOnly?: boolean }[]
  approval?: PersonRequest
  answer?: PersonRequest
  /** Its sub-agent's part. */
  child?: Frame
  /** The calls that it has made, if it is a durable tool's. */
  inner?: InnerCalls
  /** If it is itself such an inner call, the key that `execute` gave it. */
  innerKey?: string
  /** If it is a sleep, when that ends. */
  wakeAt?: number | undefined
  /** If it is approved and its tool was unavailable, when to try again. */
  retryAt?: number
  result?: ToolResultItem
  settledAt?: number
  background?: Background
}

/** What a durable tool has done so far. */
export interface InnerCalls {
  startedAt: number
  calls: Call[]
  /** The ids of those that have results, in the order of the log, which is the order in which `execute` gets them. */
  settledIds: string[]
}

/** What is known of a call that has left its step and goes on by itself. */
export interface Background extends Setbacks {
  /** The length of the log once the call had left its step. */
  since: number
  /** What its step has in place of its result. */
  placeholder: ToolResultItem
  /** Since when it has had something to do. It is unset while the call is known to be waiting. */
  movableSince?: number | undefined
  /** Set if an error, a deadline or a crash ended its last try, in place of a wait. */
  wasCut?: boolean
  /** After an error, when it is due again. */
  retryAt?: number | undefined
  /** The run of its last try, the turn and how many steps that had taken, and whether the try is still under way. */
  lastTry?: { writer: string; turnId: string; stepCount: number; isRunning: boolean }
  /** What it has set in the root agent's state, which a rewind may have to apply again. `position` gives the order. */
  patches: { patch: StatePatch; turnId: string; position: number }[]
  /** The agent that takes over once the result has been delivered. */
  handoff?: string | undefined
  /** Set by a fork, to the results that this gave it and the calls beneath. Its own waits for a turn, and begins none. */
  leftBehind?: ToolResultItem[]
  /** The turn in which its result was given to the agent. */
  deliveredIn?: string
}

/** A question put to a person. */
export interface PersonRequest {
  id: string
  kind: 'approval' | 'answer'
  input: unknown
  expiresAt?: number | undefined
  /** Set if the user's page is to answer it. */
  client?: true | undefined
  decision?: (Decision & { at: number }) | undefined
  /** The turn that acted on the decision. For a background call, it is not the one that asked. */
  decidedIn?: string
}
