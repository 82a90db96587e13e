import * as v from 'valibot'
import { agentSchema, type Agent } from '../define/agent/agent.ts'
import { ConfigError } from '../define/contracts/errors.ts'
import type { AgentInput } from '../define/contracts/input.ts'
import { checkOptions, once } from '../define/contracts/options.ts'
import { sortInput } from '../define/contracts/sort-input.ts'
import { createStopper } from '../define/contracts/stopper.ts'
import type { Thread } from '../define/contracts/thread.ts'
import { loadStateFor } from '../kernel/log/load.ts'
import { threadSchema } from '../kernel/log/store.ts'
import { allowsSteering } from '../kernel/run/callers.ts'
import { appendAsSender, cancelTurn, fromCaller, itemsToStore, repeatsToStore } from '../kernel/run/inbox.ts'
import { runOptionsSchema, type RunOptions } from '../kernel/run/options.ts'
import { screen } from '../kernel/run/screen.ts'
import { messageNamed } from '../kernel/state/inbox.ts'

/** What `send` has stored. */
export type Receipt = {
  /** For a message, the id of the turn that it will become. */
  turnId?: string
  /** If a hook of the `agent` has refused the message, the text for its sender. Nothing was stored. */
  blocked?: string
}

/** The options of `send`. */
export interface SendOptions<Context = unknown> extends Pick<
  RunOptions<unknown, NoInfer<Context>>,
  'caller' | 'context' | 'contextFor' | '~admit'
> {
  /** For a message, the id of its turn, which makes a repeat harmless. For `cancel()`, the turn to end. */
  turnId?: string | undefined
  /** With `steer`, a message joins a running turn of the same caller, if no `transformInput` hook has yet to see it. */
  whileBusy?: 'wait' | 'steer' | undefined
  /** Has its `transformInput` hooks see a message before it is stored. Only they get the context. */
  agent?: Agent<unknown, Context> | undefined
}

const optionsSchema = once(() =>
  v.strictObject({
    ...v.pick(runOptionsSchema(), ['turnId', 'caller', 'context', 'contextFor', '~admit']).entries,
    whileBusy: v.optional(v.picklist(['wait', 'steer'])),
    agent: v.optional(agentSchema()),
  }),
)

/**
 * Leaves a message, decisions or `cancel()` in a thread, and runs nothing. It needs no agent, and never fails because
 * the thread is busy. A running turn acts on a decision or a cancel. The rest waits for `resume()`.
 */
export async function send<Context>(
  thread: Thread,
  given: AgentInput | readonly AgentInput[],
  options: SendOptions<Context> = {},
): Promise<Receipt> {
  checkOptions('send()', threadSchema(), thread)
  checkOptions('send()', optionsSchema(), options)
  const { agent, caller } = options
  const input = fromCaller(sortInput(given), caller)
  if (input.cancel) {
    await cancelTurn(thread, options.turnId)
    return {}
  }
  if (!input.message && input.decisions.length === 0) {
    throw new ConfigError('send() runs nothing, so it does not take resume(). Give that to run().')
  }

  const turnId = options.turnId ?? (input.message && crypto.randomUUID())
  const state = await loadStateFor(thread, input, options.turnId)
  if (agent && input.message && turnId !== undefined && !messageNamed(state, turnId)) {
    const sender = { agent, options: { ...options, thread }, contexts: new Map(), stopper: createStopper() }
    const screened = await screen(sender, state, turnId, input.message)
    if ('blocked' in screened) return { blocked: screened.blocked }
    input.message = screened
  }
  const steers = options.whileBusy === 'steer' && allowsSteering(options, caller)
  await appendAsSender(thread, state, () => [
    ...itemsToStore(state, input, { turnId, steers }),
    ...repeatsToStore(state, input, turnId),
  ])
  return input.message ? { turnId } : {}
}
