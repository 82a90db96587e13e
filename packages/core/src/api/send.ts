import * as v from 'valibot'
import { ConfigError } from '../define/contracts/errors.ts'
import type { AgentInput } from '../define/contracts/input.ts'
import { checkOptions } from '../define/contracts/options.ts'
import { sortInput } from '../define/contracts/sort-input.ts'
import type { Thread } from '../define/contracts/thread.ts'
import { threadSchema } from '../kernel/log/read.ts'
import { cancelTurn } from '../kernel/run/cancel.ts'
import { turnIdSchema } from '../kernel/run/options.ts'
import { loadStateFor } from '../kernel/run/read-state.ts'
import { appendAsSender, inputFacts, steering } from '../kernel/run/sender.ts'

/** What `send` has stored. */
export interface Receipt {
  /** For a message, the id of the turn that it will become. */
  turnId?: string
}

/**
 * Leaves a message, decisions or `cancel()` in a thread, and runs nothing. It needs no agent, and never fails because
 * the thread is busy. A running turn meets a decision or a cancel at its next append. The rest waits for `resume()`.
 */
export async function send(
  thread: Thread,
  input: AgentInput | readonly AgentInput[],
  options: {
    /** For a message, the id of its turn, which makes a repeat harmless. For `cancel()`, the turn to end. */
    turnId?: string | undefined
    /** With `steer`, a message joins the turn that is running, if one is and its agent has no `transformInput` hook. */
    whileBusy?: 'wait' | 'steer' | undefined
  } = {},
): Promise<Receipt> {
  checkOptions('send()', threadSchema(), thread)
  checkOptions(
    'send()',
    v.strictObject({ turnId: turnIdSchema(), whileBusy: v.optional(v.picklist(['wait', 'steer'])) }),
    options,
  )
  const sorted = sortInput(input)
  if (sorted.cancel) {
    await cancelTurn(thread, options.turnId)
    return {}
  }
  if (!sorted.message && sorted.decisions.length === 0) {
    throw new ConfigError('send() runs nothing, so it does not take resume(). Give that to run().')
  }
  const turnId = options.turnId ?? (sorted.message && crypto.randomUUID())
  const state = await loadStateFor(thread, sorted, options.turnId)
  await appendAsSender(thread, state, () =>
    inputFacts(state, sorted, turnId, steering(state, sorted, options.whileBusy)),
  )
  return sorted.message ? { turnId } : {}
}
