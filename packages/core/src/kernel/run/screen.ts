import type { Agent } from '../../define/agent/agent.ts'
import { callHook } from '../../define/agent/plugin.ts'

import type { Item } from '../../define/contracts/items.ts'
import { canonicalJson } from '../../define/contracts/json.ts'
import { sortInput, type Message } from '../../define/contracts/sort-input.ts'
import { copyData } from '../../define/contracts/state.ts'
import type { Stopper } from '../../define/contracts/stopper.ts'
import { nextInCharge, screensLeft } from '../../features/handoff/team.ts'

import { turnContext } from '../scope/contexts.ts'
import type { HookScope, RunInfo } from '../scope/scope.ts'
import { frameWithoutTurn } from '../state/create.ts'
import type { ThreadState } from '../state/types.ts'
import { beforeTurn } from './interruptions.ts'

/** A hook's refusal of a message, with the text for its sender. */
export interface Blocked {
  blocked: string
}

/** What it takes to screen a message. */
export interface Screening {
  agent: Agent
  stopper: Stopper
  info: Pick<RunInfo, 'threadId' | 'turnId' | 'context'>
}

/** Gives a message to each `transformInput` hook that has not seen it yet. It stores nothing. */
export async function screen(
  { agent, stopper, info }: Screening,
  state: ThreadState,
  message: Message,
): Promise<Message | Blocked> {
  const inCharge = nextInCharge(state, message, agent)
  const plugins = screensLeft(message, agent, inCharge)
  if (plugins.length === 0) return message
  const warnings = [...(message.warnings ?? [])]
  // These hooks see the thread's state and nothing of its history. Like any other, they are told of the agent in charge.
  const scope: HookScope = {
    info: {
      ...info,
      runId: crypto.randomUUID(),
      caller: message.caller,
      warn: (_scope, warning) => void warnings.push(warning),
    },
    agent: inCharge,
    frame: frameWithoutTurn(state),
    stopper,
  }
  let { items } = message
  for (const { name, transformInput } of plugins) {
    const transforming = callHook(name, 'transformInput', async () =>
      checkReturned((await transformInput?.(copyData(items), turnContext(scope))) ?? items),
    )
    const returned = await beforeTurn(stopper, name, 'transformInput', transforming)
    if ('blocked' in returned) return returned
    items = returned
  }
  return {
    ...message,
    ...(canonicalJson(items) !== canonicalJson(message.items) && { items, transformed: true }),
    ...(warnings.length > 0 && { warnings }),
    screenedFor: inCharge.name ?? '',
  }
}

function checkReturned(returned: readonly Item[] | Blocked): Item[] | Blocked {
  if ('blocked' in Object(returned) && typeof Object(returned).blocked === 'string') return returned as Blocked
  const message = Array.isArray(returned) && returned.length > 0 && sortInput(returned).message
  if (message && message.items.length === returned.length) return message.items
  throw new Error('It must return one or more items, or { blocked: text }.')
}
