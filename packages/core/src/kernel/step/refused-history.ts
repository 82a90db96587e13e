import { ConfigError, PawlError, RunnerError, StorageError } from '../../define/contracts/errors.ts'
import { isFromModel, isUserMessage, type Item } from '../../define/contracts/items.ts'
import type { Frame, Memory } from '../state/types.ts'

// A provider may refuse one message for good, and would then refuse every later request of the thread. So when a turn
// fails and the next is refused too, the request is tried again with less of the earlier history. What an accepted
// request left out stays out. If no such request is accepted, the history was not to blame, and nothing is lost.

/** A stretch of the history, from its first index up to but not including its second. */
export type Stretch = [from: number, to: number]

/** How many messages are each left out alone, before all of them are. */
const maxSingleSuspects = 4

/** Whether a step is the first of its turn, and comes after a failure or after input that no model has seen. */
export function mayHoldRefusedItems({ followsFailure, steps, memory, start }: Frame): boolean {
  const isSuspect = (item: Item): boolean => !isFromModel(item) && (item.type !== 'tool_result' || item.ok)
  return steps.length === 0 && (followsFailure || memory.history.slice(memory.accepted, start).some(isSuspect))
}

/** Whether an error may come from something in the history, and will come again while that is there. */
export function mayBeAboutHistory({ followsFailure }: Frame, error: unknown): boolean {
  if (error instanceof RunnerError) {
    // Moderation and firewalls answer 403 to what a request says, whatever its key.
    const isAboutAccount = ['auth', 'quota', 'rate_limit'].includes(error.kind) && error.status !== 403
    if (error.retryable || isAboutAccount) return false
    if (error.kind === 'invalid_request' || isTooLong(error)) return true
  }
  // An error that does not say what is wrong counts only once it has ended two turns in a row.
  return (
    followsFailure && error instanceof PawlError && !(error instanceof StorageError || error instanceof ConfigError)
  )
}

/** What to try leaving out, from the least to the most. A refusal that does not say what is wrong may just pass. */
export function waysToShorten({ memory, start, followsFailure }: Frame, error: unknown): (Stretch[] | undefined)[] {
  const { history, accepted } = memory
  const suspects = suspectsIn(history, accepted, start)
  const sizes = new Map(suspects.map((stretch) => [stretch, JSON.stringify(history[stretch[0]]).length]))
  const largest = suspects.toSorted((a, b) => sizes.get(b)! - sizes.get(a)!).slice(0, maxSingleSuspects)
  const ways = largest.map((stretch) => [stretch])
  if (suspects.length > 1) ways.push(suspects)
  // The model's own last response may be what its provider will not take back.
  if (history.slice(accepted, start).some(isFromModel)) ways.push([[accepted, start]])
  if (!isTooLong(error)) return ways[0] ? [undefined, ...ways] : []
  return followsFailure ? [...ways, ...withoutOlderHistory(memory, start)] : ways
}

function isTooLong(error: unknown): boolean {
  return error instanceof RunnerError && (error.kind === 'context_overflow' || error.kind === 'too_large')
}

/** Each message and tool result that earlier turns added, and that no provider has accepted. */
function suspectsIn(history: readonly Item[], accepted: number, end: number): Stretch[] {
  const suspects: Stretch[] = []
  for (let at = accepted; at < end; at++) if (!isFromModel(history[at] as Item)) suspects.push([at, at + 1])
  return suspects
}

/** For a conversation that has simply outgrown the model: without its older half, and then without all of it. */
function withoutOlderHistory({ history, accepted, unloaded }: Memory, end: number): Stretch[][] {
  const first = history.findIndex((item, at) => at >= (unloaded?.upTo ?? 0) && isUserMessage(item))
  const middle = history.findIndex((item, at) => first >= 0 && at > (first + accepted) / 2 && isUserMessage(item))
  if (first < 0 || first >= accepted) return []
  return [...new Set([Math.min(middle < 0 ? end : middle, end), end])].map((to) => [[first, to]])
}
