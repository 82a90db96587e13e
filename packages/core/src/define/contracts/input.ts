import * as v from 'valibot'
import { storable, toOutput } from './content.ts'
import { ConfigError } from './errors.ts'
import type { Item, MessageItem, Part } from './items.ts'
import { defined, toJson } from './json.ts'
import { byType, checkOptions, once } from './options.ts'

/** A reply to a request. It is plain JSON, so it can travel through a queue. */
export type Decision =
  | { type: 'approve'; id: string; by?: string; amendedInput?: unknown }
  | { type: 'deny'; id: string; reason?: string; by?: string }
  | { type: 'answer'; id: string; output: unknown; by?: string }

/** One message: the user's text, or a message item with or without its `type`. */
export type MessageInput = string | MessageItem | Pick<MessageItem, 'role' | 'content'>

/** What `resume()`, `cancel()`, `regenerate()`, `rewind()` and `record()` give. */
export type Command =
  | { type: 'resume' }
  | { type: 'cancel' }
  | { type: 'regenerate' }
  | { type: 'rewind'; turnId: string }
  | { type: 'record'; items: Item[] }

/** What `run` takes: something to add to the conversation, a decision, or a command such as `resume()`. */
export type AgentInput = MessageInput | Item | Decision | Command

/** A message from the user. */
export function user(content: string | Part[]): MessageItem {
  return { type: 'message', role: 'user', content }
}

/** Lets a call that waits for approval run. `by` goes into the log. With `input`, the call runs with those arguments and not the model's. */
export function approve(id: string, options: { by?: string | undefined; input?: unknown } = {}): Decision {
  const schema = v.strictObject({ by: v.optional(v.string()), input: v.optional(v.unknown()) })
  const { input, by } = checkOptions('The options of approve()', schema, options)
  const amendedInput = input === undefined ? undefined : storable('approve()', toJson, input)
  return defined({ type: 'approve', id, by, amendedInput })
}

/** Refuses a call that waits for a person. The model is told the reason. */
export function deny(id: string, reason?: string, options: { by?: string | undefined } = {}): Decision {
  return { type: 'deny', id, reason, ...decider('deny()', options) }
}

/** Supplies the output of a call to a tool without `execute`. */
export function answer(id: string, output: unknown, options: { by?: string | undefined } = {}): Decision {
  return { type: 'answer', id, output: storable('answer()', toOutput, output), ...decider('answer()', options) }
}

/** Carries on the unfinished turn, or else runs what waits in the thread. With nothing to do, it returns the last result. */
export function resume(): { type: 'resume' } {
  return { type: 'resume' }
}

/** Ends the unfinished turn, or the one that `turnId` names, as `stopped`. The inbox and background calls are left alone. */
export function cancel(...none: []): { type: 'cancel' } {
  refuseArguments('cancel()', none, 'To name a turn, pass { turnId } to send() or run().')
  return { type: 'cancel' }
}

/** Asks for a new answer in place of the last one. No tool runs for it. */
export function regenerate(...none: []): { type: 'regenerate' } {
  refuseArguments('regenerate()', none, 'To go back to an earlier turn, use rewind().')
  return { type: 'regenerate' }
}

/** Hides a turn and all later ones, as when the user edits a message. Give the new message after it. */
export function rewind(turnId: string): { type: 'rewind'; turnId: string } {
  return { type: 'rewind', turnId: checkOptions('rewind()', v.string('must be the id of a turn'), turnId) }
}

/** Whether a decision approves a call with other arguments than the model's. */
export function isAmended<Given extends Decision>(
  decision: Given | undefined,
): decision is Given & { type: 'approve'; amendedInput: {} | null } {
  return decision?.type === 'approve' && decision.amendedInput !== undefined
}

/** Checks a decision that comes from a caller or a store. */
export const decisionSchema = once((): v.GenericSchema<unknown, Decision> => {
  const decided = { id: v.string(), by: v.optional(v.string()) }
  return byType({
    approve: v.strictObject({ type: v.literal('approve'), ...decided, amendedInput: v.optional(v.unknown()) }),
    deny: v.strictObject({ type: v.literal('deny'), ...decided, reason: v.optional(v.string()) }),
    answer: v.strictObject({ type: v.literal('answer'), ...decided, output: v.unknown() }),
  })
})

/** `rewind` takes a turn's id, so it is easy to pass one to its neighbours, which would then act on another turn. */
function refuseArguments(owner: string, given: readonly unknown[], remedy: string): void {
  if (given.length > 0) throw new ConfigError(`${owner} takes no argument. ${remedy}`)
}

function decider(owner: string, options: unknown): { by?: string } {
  return checkOptions(`The options of ${owner}`, v.strictObject({ by: v.optional(v.string()) }), options)
}
