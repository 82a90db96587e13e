import type { Item } from '../../define/contracts/items.ts'
import { canonicalJson } from '../../define/contracts/json.ts'
import { sortInput, type Message } from '../../define/contracts/sort-input.ts'
import { copyData } from '../../define/contracts/state.ts'
import { nextInCharge, screensLeft } from '../../features/handoff/team.ts'
import { turnContext } from '../scope/contexts.ts'
import type { HookScope } from '../scope/scope.ts'
import { frameWithoutTurn } from '../state/create.ts'
import type { ThreadState } from '../state/types.ts'
import { contextOf } from './callers.ts'
import { callBeforeTurn } from './interruptions.ts'
import type { Run } from './run-turn.ts'

/** A hook's refusal of a message, with the text for its sender. */
export interface Blocked {
  blocked: string
}

/** What it takes to screen a message. `send` has it too. */
type Screener = Pick<Run, 'agent'> & Parameters<typeof contextOf>[0] & { options: Pick<Run['options'], '~admit'> }

/** Gives a message to each `transformInput` hook that has not seen it yet, with its own caller's context. It stores nothing. */
export async function screen(
  run: Screener,
  state: ThreadState,
  turnId: string,
  message: Message,
): Promise<Message | Blocked> {
  const { agent, stopper, options } = run
  const { caller } = message
  const context = await contextOf(run, caller)
  const inCharge = nextInCharge(state, message, agent)
  const plugins = screensLeft(message, agent, inCharge)
  const admit = async (screened: Message): Promise<Message> => ({
    ...screened,
    items: (await options['~admit']?.(screened.items)) ?? screened.items,
  })
  if (plugins.length === 0) return admit(message)
  const warnings = [...(message.warnings ?? [])]
  // These hooks see the thread's state and nothing of its history. Like any other, they are told of the agent in charge.
  const scope: HookScope = {
    info: {
      threadId: options.thread.id,
      turnId,
      runId: crypto.randomUUID(),
      caller,
      context,
      warn: (_scope, warning) => void warnings.push(warning),
    },
    agent: inCharge,
    frame: frameWithoutTurn(state),
    stopper,
  }
  let { items } = message
  for (const { name, transformInput } of plugins) {
    const returned = await callBeforeTurn(stopper, name, 'transformInput', async () =>
      checkReturned((await transformInput?.(copyData(items), turnContext(scope))) ?? items),
    )
    if ('blocked' in returned) return returned
    items = returned
  }
  return admit({
    ...message,
    ...(canonicalJson(items) !== canonicalJson(message.items) && { items, transformed: true }),
    ...(warnings.length > 0 && { warnings }),
    screenedFor: inCharge.name ?? '',
  })
}

function checkReturned(returned: readonly Item[] | Blocked): Item[] | Blocked {
  if (typeof Object(returned).blocked === 'string') return returned as Blocked
  const message = Array.isArray(returned) && returned.length > 0 && sortInput(returned).message
  if (message && message.items.length === returned.length) return message.items
  throw new Error('It must return one or more items, or { blocked: text }.')
}
