import { callHook } from '../../define/agent/plugin.ts'
import { PluginError } from '../../define/contracts/errors.ts'
import type { Item } from '../../define/contracts/items.ts'
import { canonicalJson } from '../../define/contracts/json.ts'
import type { TurnResult } from '../../define/contracts/result.ts'
import { sortInput, type Message } from '../../define/contracts/sort-input.ts'
import { copyData } from '../../define/contracts/state.ts'
import { untilStopped } from '../../define/contracts/stopper.ts'
import { PauseError } from '../scope/clock.ts'
import { turnContext } from '../scope/contexts.ts'
import type { ThreadState } from '../state/types.ts'
import { nextInCharge } from './agent-names.ts'
import { reportNoTurn, scopeBeforeTurn } from './result.ts'
import type { RunCall } from './run-turn.ts'

/** A hook's refusal of a message, with the text for its sender. */
export interface Blocked {
  blocked: string
}

/** Gives a message to each `transformInput` hook in turn, before anything of it is stored. */
export async function transformInput(call: RunCall, state: ThreadState, message: Message): Promise<Message | Blocked> {
  const inCharge = nextInCharge(state, message, call.agent)
  const plugins = new Set([...call.agent['~config'].plugins, ...inCharge['~config'].plugins])
  let { items } = message
  for (const { name, transformInput: hook } of items.length === 0 || message.transformed ? [] : plugins) {
    if (!hook) continue
    // As with its other hooks, a plugin is told of the agent in charge.
    const scope = { ...scopeBeforeTurn(call, state), agent: inCharge }
    const transforming = callHook(name, 'transformInput', async () =>
      checkReturned((await hook(copyData(items), turnContext(scope))) ?? items),
    )
    const returned = await untilStopped(scope.stopper, transforming).catch((error: unknown) => {
      // Nothing has been stored, so there is no turn to pause.
      throw error instanceof PauseError
        ? new PluginError(name, 'transformInput', 'It had not ended by the deadline.')
        : error
    })
    if ('blocked' in returned) return returned
    items = returned
  }
  const isChanged = items !== message.items && canonicalJson(items) !== canonicalJson(message.items)
  return isChanged ? { ...message, items, transformed: true } : message
}

/** The result of a run whose message was blocked. */
export function reportBlocked(call: RunCall, state: ThreadState, { blocked }: Blocked): Promise<TurnResult> {
  return reportNoTurn(call, state, { status: 'stopped', reason: 'blocked' }, blocked)
}

function checkReturned(returned: readonly Item[] | Blocked): Item[] | Blocked {
  if ('blocked' in Object(returned) && typeof Object(returned).blocked === 'string') return returned as Blocked
  const message = Array.isArray(returned) && returned.length > 0 && sortInput(returned).message
  if (message && message.items.length === returned.length) return message.items
  throw new Error('It must return one or more items, or { blocked: text }.')
}
